#include "assay/harness/models/download.h"

#include <curl/curl.h>
#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <cstdlib>
#include <fstream>
#include <memory>
#include <optional>
#include <system_error>

#include "assay/harness/supervision/interrupt.h"
#include "assay/runtime/platform/file.h"

namespace assay {
namespace fs = std::filesystem;
namespace {

constexpr int max_failures = 5;
constexpr long stall_seconds = 120;
constexpr std::uint64_t longest_pause_seconds = 300;  // The Hub counts requests in windows of this length.

// A mirror may send no ETag, so a resumed download asks again for this much and checks that it is the same.
constexpr std::uint64_t overlap_bytes = 1 << 16;

bool is_busy(long status) { return status == 408 || status == 429 || status >= 500; }

bool is_hopeless(CURLcode code) {
  return code == CURLE_UNSUPPORTED_PROTOCOL || code == CURLE_URL_MALFORMAT ||
         code == CURLE_TOO_MANY_REDIRECTS || code == CURLE_PEER_FAILED_VERIFICATION;
}

std::uint64_t size_or_zero(const fs::path& file) { return fs::exists(file) ? fs::file_size(file) : 0; }

/// One request, which appends to the partial file.
class Attempt {
 public:
  Attempt(const DownloadRequest& request, fs::path part)
      : request_(request), part_(std::move(part)), curl_(curl_easy_init(), curl_easy_cleanup) {
    if (!curl_) throw std::runtime_error("cannot start libcurl");
    if (const std::uint64_t held = size_or_zero(part_); held > overlap_bytes) {
      position_ = held - overlap_bytes;
      overlap_ = InputFile(part_).read(position_, overlap_bytes);
      set(CURLOPT_RANGE, fmt::format("{}-", position_).c_str());
    }
    configure();
  }

  /// Why another attempt is needed, or nothing when reply() is the server's last word.
  std::optional<std::string> run() {
    const CURLcode code = curl_easy_perform(curl_.get());
    if (failure_) std::rethrow_exception(failure_);
    curl_easy_getinfo(curl_.get(), CURLINFO_RESPONSE_CODE, &reply_.status);
    if (is_hopeless(code)) {
      throw std::runtime_error(
          fmt::format("cannot download {}: {}", request_.label, curl_easy_strerror(code)));
    }
    if (reply_.status == 429 && request_.token.empty())
      return "the server answered 429, too many requests (its limit is higher with HF_TOKEN)";
    if (is_busy(reply_.status)) return fmt::format("the server answered {}", reply_.status);
    if (reply_.status == 416) return start_over();
    if (reply_.status >= 400) return std::nullopt;
    if (changed_) return start_over();
    if (code != CURLE_OK) return curl_easy_strerror(code);
    return reply_.ok() ? finish() : std::nullopt;
  }

  const DownloadReply& reply() const { return reply_; }

  /// The Hub sends no Retry-After, but the time left in its window: `RateLimit: "resolvers";r=0;t=55`.
  std::chrono::seconds pause_asked() const {
    curl_off_t retry_after = 0;
    curl_easy_getinfo(curl_.get(), CURLINFO_RETRY_AFTER, &retry_after);
    const std::uint64_t window = reply_.status == 429 ? number_in("ratelimit", "t=") : 0;
    return std::chrono::seconds(
        std::min(std::max<std::uint64_t>(retry_after, window), longest_pause_seconds));
  }

 private:
  template <class Value>
  void set(CURLoption option, Value value) {
    curl_easy_setopt(curl_.get(), option, value);
  }

  template <bool (Attempt::*receive)(std::string_view)>
  static std::size_t forward(char* data, std::size_t /*size*/, std::size_t count, void* attempt) {
    auto& self = *static_cast<Attempt*>(attempt);
    try {
      return (self.*receive)({data, count}) ? count : 0;
    } catch (...) {  // No exception may cross libcurl.
      self.failure_ = std::current_exception();
      return 0;
    }
  }

  void configure() {
    set(CURLOPT_URL, request_.url.c_str());
    set(CURLOPT_USERAGENT, "assay");
    set(CURLOPT_PROTOCOLS_STR, request_.url.starts_with("http:") ? "http,https" : "https");
    set(CURLOPT_FOLLOWLOCATION, 1L);
    set(CURLOPT_MAXREDIRS, 10L);
    set(CURLOPT_NOSIGNAL, 1L);
    set(CURLOPT_CONNECTTIMEOUT, 20L);
    set(CURLOPT_LOW_SPEED_LIMIT, 1L);
    set(CURLOPT_LOW_SPEED_TIME, stall_seconds);
    set(CURLOPT_BUFFERSIZE, 1L << 18);
    set(CURLOPT_HEADERFUNCTION, &forward<&Attempt::receive_header>);
    set(CURLOPT_HEADERDATA, this);
    set(CURLOPT_WRITEFUNCTION, &forward<&Attempt::receive_body>);
    set(CURLOPT_WRITEDATA, this);
    if (request_.token.empty()) return;
    set(CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
    set(CURLOPT_XOAUTH2_BEARER, request_.token.c_str());
  }

  bool receive_header(std::string_view line) {
    if (line.starts_with("HTTP/")) reply_.headers.erase("content-length");  // That was a redirect's own.
    const std::size_t colon = line.find(':');
    const std::size_t value = line.find_first_not_of(" \t", colon + 1);
    if (colon == std::string_view::npos || value == std::string_view::npos) return true;
    std::string name(line.substr(0, colon));
    std::ranges::transform(name, name.begin(), [](unsigned char c) { return std::tolower(c); });
    reply_.headers[name] = line.substr(value, line.find_first_of("\r\n", value) - value);
    return true;
  }

  /// The number that follows `mark` in a header, or 0.
  std::uint64_t number_in(const std::string& header, std::string_view mark = "") const {
    const auto found = reply_.headers.find(header);
    const std::size_t at = found == reply_.headers.end() ? std::string::npos : found->second.find(mark);
    return at == std::string::npos ? 0 : std::strtoull(&found->second[at + mark.size()], nullptr, 10);
  }

  void begin_body() {
    if (reply_.status == 200) {  // Also when the server ignores ranges.
      position_ = 0;
      overlap_.clear();
    }
    changed_ = reply_.status == 206 && number_in("content-range", " ") != position_;
    total_ = number_in("x-linked-size");  // The Hub's record of a file that another host serves.
    if (total_ == 0)
      total_ = reply_.status == 206 ? number_in("content-range", "/") : number_in("content-length");
    output_.open(part_, std::ios::binary | (overlap_.empty() ? std::ios::trunc : std::ios::app));
  }

  bool receive_body(std::string_view bytes) {
    throw_if_interrupted();
    curl_easy_getinfo(curl_.get(), CURLINFO_RESPONSE_CODE, &reply_.status);
    if (!reply_.ok()) return false;
    if (!output_.is_open()) begin_body();
    position_ += bytes.size();
    const std::string_view repeated = bytes.substr(0, overlap_.size());
    changed_ = changed_ || !overlap_.starts_with(repeated) || (total_ > 0 && position_ > total_);
    if (changed_) return false;
    overlap_.erase(0, repeated.size());
    if (!(output_ << bytes.substr(repeated.size()) << std::flush)) {
      throw std::system_error(errno, std::generic_category(), "cannot write " + part_.string());
    }
    if (request_.progress && total_ > 0) {
      request_.progress("downloading " + request_.label, static_cast<double>(position_) / total_);
    }
    return true;
  }

  std::optional<std::string> finish() {
    if (!output_.is_open()) return "the server sent an empty file";
    if (position_ < total_) return fmt::format("expected {} bytes, received {}", total_, position_);
    if (!overlap_.empty()) return start_over();
    fs::rename(part_, request_.file);
    return std::nullopt;
  }

  std::string start_over() const {
    fs::remove(part_);
    return "what the server sends does not match what it sent or announced before";
  }

  const DownloadRequest& request_;
  fs::path part_;
  std::unique_ptr<CURL, void (*)(CURL*)> curl_;
  DownloadReply reply_;
  std::ofstream output_;
  std::string overlap_;         // What the next bytes must repeat.
  std::uint64_t position_ = 0;  // Of the next byte, in the whole file.
  std::uint64_t total_ = 0;     // 0 when the server does not say.
  bool changed_ = false;
  std::exception_ptr failure_;
};

}  // namespace

DownloadReply download(const DownloadRequest& request) {
  const fs::path part = request.file.string() + ".part";
  std::uint64_t furthest = size_or_zero(part);
  for (int failures = 1;; ++failures) {
    Attempt attempt(request, part);
    const std::optional<std::string> cause = attempt.run();
    if (!cause) return attempt.reply();
    if (const std::uint64_t held = size_or_zero(part); held > furthest) {
      furthest = held;
      failures = 1;
    }
    if (failures == max_failures) {
      throw std::runtime_error(
          fmt::format("cannot download {}: {}; the same command goes on from here", request.label, *cause));
    }
    const std::chrono::seconds asked = attempt.pause_asked();
    if (asked.count() > 0)
      fmt::print(stderr, "waiting {} s for {}, since {}\n", asked.count(), request.label, *cause);
    pause_for(
        std::max<std::chrono::duration<double>>(request.first_pause * (1 << (failures - 1)), asked).count());
  }
}

}  // namespace assay
