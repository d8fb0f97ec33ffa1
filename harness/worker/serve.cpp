#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <optional>
#include <system_error>

#include "assay/harness/worker/stage.h"
#include "assay/runtime/error.h"

namespace assay {
namespace {

using File = std::unique_ptr<std::FILE, int (*)(std::FILE*)>;

/// Moves a standard stream to a descriptor that children do not inherit, and puts `replacement` in its place.
File take_stream(int descriptor, const char* mode, int replacement) {
  File file(fdopen(fcntl(descriptor, F_DUPFD_CLOEXEC, 3), mode), std::fclose);
  if (!file || dup2(replacement, descriptor) < 0) throw std::system_error(errno, std::generic_category());
  return file;
}

std::optional<std::string> read_line(std::FILE* file) {
  char* buffer = nullptr;
  std::size_t capacity = 0;
  const ssize_t length = getline(&buffer, &capacity, file);
  const std::unique_ptr<char, void (*)(void*)> owner(buffer, std::free);
  if (length < 0 && errno == ENOMEM) throw std::bad_alloc();
  if (length < 0) return std::nullopt;
  return std::string(buffer, length);
}

std::string cause_of(const std::error_code& code) {
  if (code == std::errc::not_enough_memory) return "memory";
  if (code == std::errc::no_space_on_device || code == std::errc::io_error || code.value() == EDQUOT) {
    return "machine";
  }
  return "";
}

class Conversation {
 public:
  explicit Conversation(const OpenStage& open) : open_(open) {}

  /// Nothing when the request is to close.
  std::optional<Reply> answer(std::string_view line) {
    try {
      const Request request = decode_request(line);
      if (request.request == "close") return std::nullopt;
      return dispatch(request);
    } catch (const Unsupported& reason) {
      return Reply{.skipped = reason.what()};
    } catch (const std::bad_alloc&) {
      return Reply{.error = "an allocation failed", .cause = "memory"};
    } catch (const std::system_error& error) {
      return Reply{.error = error.what(), .cause = cause_of(error.code())};
    } catch (const std::exception& error) {
      return Reply{.error = error.what()};
    }
  }

 private:
  Reply dispatch(const Request& request) {
    Reply reply;
    if (request.request == "hello") {
      reply = {.protocol = protocol_version, .worker = "assay-worker"};
    } else if (request.request == "open" && !stage_) {
      stage_ = open_(request, reply);
    } else if (request.request == "measure" && stage_) {
      reply = stage_->measure(request);
    } else {
      throw InputError("unexpected request \"{}\"", request.request);
    }
    return reply;
  }

  const OpenStage& open_;
  std::unique_ptr<Stage> stage_;
};

}  // namespace

int serve(const OpenStage& open) {
  const File nothing(std::fopen("/dev/null", "re"), std::fclose);
  const File requests = take_stream(STDIN_FILENO, "r", fileno(nothing.get()));
  const File replies = take_stream(STDOUT_FILENO, "w", STDERR_FILENO);

  Conversation conversation(open);
  while (const std::optional<std::string> line = read_line(requests.get())) {
    const std::optional<Reply> reply = conversation.answer(*line);
    if (!reply) break;
    fmt::print(replies.get(), "{}\n", encode(*reply));
    std::fflush(replies.get());
  }
  return EXIT_SUCCESS;
}

}  // namespace assay
