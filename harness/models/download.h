#pragma once

#include <chrono>
#include <filesystem>
#include <map>
#include <string>

#include "assay/runtime/progress.h"

namespace assay {

struct DownloadRequest {
  std::string url;
  std::string token;  ///< Sent to the URL's own scheme, host and port, and never to another.
  std::filesystem::path file;
  std::string label;  ///< Stands for the URL, which may hold a password, in progress and errors.
  Progress progress;
  std::chrono::milliseconds first_pause{500};  ///< Before a retry. It doubles with each failure.
};

struct DownloadReply {
  long status = 0;
  std::map<std::string, std::string> headers;  ///< Of the redirects too, with lower-case names.

  bool ok() const { return status == 200 || status == 206; }
};

/// Fetches a URL into `file`.part, going on from what that holds, and names it `file` once it is whole.
/// Broken connections and busy servers are retried for as long as the file grows, and a few times more; then
/// std::runtime_error is thrown. A refusal, such as 404, is returned.
DownloadReply download(const DownloadRequest& request);

}  // namespace assay
