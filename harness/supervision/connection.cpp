#include "assay/harness/supervision/connection.h"

#include <fmt/core.h>

#include "assay/harness/supervision/process.h"
#include "assay/results/table.h"

namespace assay {
namespace {

constexpr std::chrono::milliseconds watch_while_timing{200};

std::string excerpt(std::string_view output) { return printable(output.substr(0, 100)); }

}  // namespace

Connection::Connection(const Launch& launch, const Request& open, std::shared_ptr<Process> started)
    : memory_cap_(launch.limits.memory_bytes), remote_(launch.far_end != nullptr) {
  report_.stage = open.stage;
  if (!launch.skipped.empty()) {
    end(CellStatus::skipped, launch.skipped);
    return;
  }
  if (started) started->restart_clock(launch.limits.seconds);
  process_ = started ? std::move(started) : std::make_shared<Process>(launch);
  const std::optional<Reply> greeting = request({.request = "hello", .protocol = protocol_version});
  if (greeting && greeting->protocol != protocol_version) {
    reject(fmt::format("the worker speaks protocol {}, and this Assay speaks {}", greeting->protocol,
                       protocol_version));
  }
  opened_ = request(open).value_or(Reply{});
  if (process_ && open.stage == "timing") process_->watch_every(watch_while_timing);
}

std::optional<Reply> Connection::request(const Request& request) {
  std::optional<Reply> reply = exchange(request);
  if (!reply) return std::nullopt;
  if (reply->cause == "machine" && remote_) throw DeviceFault(reply->error);
  if (reply->cause == "machine") throw std::runtime_error(reply->error);
  if (reply->cause == "memory") {
    const std::string cap = format_bytes(memory_cap_);
    end(CellStatus::out_of_memory, reply->error + (memory_cap_ > 0 ? " under the memory cap of " + cap : ""));
  } else if (!reply->error.empty()) {
    end(CellStatus::crashed, reply->error);
  } else if (!reply->skipped.empty()) {
    end(CellStatus::skipped, reply->skipped);
  }
  return report_.ok() ? reply : std::nullopt;
}

std::optional<Reply> Connection::request_optional(const Request& request) {
  std::optional<Reply> reply = exchange(request);
  return reply && !(reply->error.empty() && reply->skipped.empty()) ? Reply{} : reply;
}

std::optional<Reply> Connection::exchange(const Request& request) {
  if (!process_) return std::nullopt;
  const std::optional<std::string> line = process_->exchange(encode(request));
  if (!line) {
    if (process_->ending()->status == CellStatus::ok) {
      reject(fmt::format("the worker exited without answering \"{}\"", request.request));
    } else {
      end_as_process_did();
    }
    return std::nullopt;
  }
  try {
    Reply reply = decode_reply(*line);
    if (!process_->unread().empty()) throw ProtocolError("more followed it: " + excerpt(process_->unread()));
    update_report();
    return reply;
  } catch (const ProtocolError& error) {
    reject(fmt::format("the worker printed `{}`, but {}; logs belong on standard error", excerpt(*line),
                       error.what()));
    return std::nullopt;
  }
}

void Connection::reject(const std::string& reason) {
  if (!report_.ok()) return;
  end(CellStatus::crashed, reason);
  report_.nonsense = true;
}

void Connection::stop() {
  if (process_) process_->stop();
}

const StageReport& Connection::close() {
  if (process_) {
    process_->finish(encode(Request{.request = "close"}) + '\n');
    end_as_process_did();
  }
  return report_;
}

void Connection::end_as_process_did() {
  const ProcessEnd ending = *process_->ending();
  if (ending.status == CellStatus::ok) return end(CellStatus::ok, "");
  // A device that shuts down kills its processes before its link goes.
  if (remote_ && ending.status == CellStatus::killed) throw DeviceFault("the worker " + ending.message);
  if (remote_ && process_->log().find("No space left on device") != std::string::npos)
    throw DeviceFault("its disk is full");
  end(ending.status, ending.message);
}

void Connection::update_report() {
  report_.seconds = process_->seconds();
  report_.memory = process_->memory().peaks();
  report_.trace = process_->memory().trace();
  report_.log = process_->log();
}

void Connection::end(CellStatus status, const std::string& message) {
  report_.status = status;
  report_.message = message;
  if (!process_) return;
  update_report();
  process_.reset();
}

}  // namespace assay
