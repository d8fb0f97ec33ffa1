#include "assay/harness/run/reference.h"

#include <sstream>

#include "assay/harness/run/scoring.h"
#include "assay/results/timestamp.h"
#include "assay/runtime/hash.h"
#include "assay/runtime/platform/file.h"

namespace assay {
namespace {

/// Ids kept at each position. docs/running.md says how much of the exact KL they account for.
constexpr int top_ids = 32;

std::size_t positions(const Inputs& inputs) { return inputs.windows.size() * (inputs.windows[0].size() - 1); }

}  // namespace

Reference compute_reference(const Launch& worker, const std::string& worker_hash, const Inputs& inputs) {
  Connection connection(worker,
                        {.request = "open", .stage = "reference", .files = {{"model", inputs.model}}});
  Reply output =
      connection
          .request({.request = "measure", .what = "reference", .windows = inputs.windows, .top = top_ids})
          .value_or(Reply{});
  if (output.ids.size() != positions(inputs) || !answers(output, output.ids)) {
    connection.reject("the worker's reference does not cover the windows");
  }
  output.sketches = connection.request_optional(sketch_request(inputs)).value_or(Reply{}).sketches;
  return {.output = output,
          .hash = hash_of(encode(output)),
          .origin = "computed " + format_time(unix_now()) + " by worker " + worker_hash,
          .report = connection.close()};
}

// Three lines: the origin, the hash, and the output as the worker sent it.
void save_reference(const std::filesystem::path& path, const Reference& reference) {
  write_file(path, reference.origin + '\n' + reference.hash + '\n' + encode(reference.output) + '\n');
}

std::optional<Reference> load_reference(const std::filesystem::path& path) {
  if (!std::filesystem::exists(path)) return std::nullopt;
  std::istringstream lines(read_file(path, std::size_t{1} << 31));
  Reference reference{.report = {.stage = "reference"}};
  std::string output;
  for (std::string* line : {&reference.origin, &reference.hash, &output}) std::getline(lines, *line);
  if (hash_of(output) != reference.hash) return std::nullopt;
  reference.output = decode_reply(output);
  return reference;
}

}  // namespace assay
