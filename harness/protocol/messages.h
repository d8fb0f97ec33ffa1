#pragma once

#include <cstddef>
#include <map>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "assay/runtime/program/recipe.h"
#include "assay/runtime/token.h"

namespace assay {

// The conversation between the harness and a worker: one JSON object a line, one reply to each request.
// docs/worker-protocol.md specifies it. A field that is empty, zero or false is not sent.

/// Rises only when an older worker would misunderstand a request. New fields do not raise it.
constexpr int protocol_version = 1;

using Numbers = std::map<std::string, double>;

struct Request {
  std::string request;  ///< hello, open, measure or close.
  int protocol = 0;

  // open
  std::string stage;  ///< calibrate, reference, export, accuracy or timing.
  Settings settings;
  Settings files;  ///< Absolute paths by role: model, calibration, program.

  // measure
  std::string what;  ///< calibrate, reference, export, score, sketch, sample or profile.
  std::vector<std::vector<Token>> windows;
  std::vector<std::vector<Token>> asked;  ///< For each position, the ids whose log-probabilities to return.
  int top = 0;                            ///< How many of each position's likeliest ids a reference keeps.
  int steps = 0;                          ///< Tokens at the end of each window to feed one at a time.

  // Calibration's text; or in timing's open, `depth` to fill the cache, a prompt, then `generate` to step
  // through.
  std::vector<Token> tokens;
  int depth = 0;
  int generate = 0;

  bool operator==(const Request&) const = default;
};

/// How a worker describes a metric that Assay does not know.
struct MetricDeclaration {
  std::string name;
  std::string unit;
  std::string better = "lower";
  bool deterministic = false;

  bool operator==(const MetricDeclaration&) const = default;
};

/// A random projection of one block's output. Two sketches differ by about as much as the outputs do.
struct Sketch {
  std::string name;
  std::vector<double> values;

  bool operator==(const Sketch&) const = default;
};

struct Reply {
  std::string error;    ///< Why the request failed.
  std::string cause;    ///< Of the error: "memory", "machine" (such as a full disk), or empty.
  std::string skipped;  ///< Why this worker does not support the cell.

  // hello
  int protocol = 0;
  std::string worker;

  // open
  std::vector<MetricDeclaration> declare;
  bool one_sample = false;  ///< It cannot be sliced: each sample needs a fresh launch, and nothing warms up.
  std::string emulator;     ///< What stands in for the target's hardware, if anything does.
  std::string accelerator;  ///< The GPU or the like that it chose, and its driver.

  // open and measure
  Settings settings;  ///< As the worker resolved them, defaults included.
  Numbers metrics;
  std::vector<std::vector<Token>> ids;  ///< A reference's, for each position: the next, then the top.
  std::vector<std::vector<double>> log_probabilities;  ///< Of `ids`, or of the ids asked for.
  std::vector<Token> best;                             ///< Each position's likeliest id.
  std::vector<Sketch> sketches;
  Numbers ranges;   ///< The largest magnitude that calibration saw in each value.
  Numbers profile;  ///< Seconds by operation.

  bool operator==(const Reply&) const = default;
};

/// A line that is no message of this protocol.
class ProtocolError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// One line, without its end. A number that is not finite travels as null, and arrives as NaN.
std::string encode(const Request& request);
std::string encode(const Reply& reply);

/// Throw ProtocolError. Unknown fields are ignored, so that either side may be the newer.
Request decode_request(std::string_view line);
Reply decode_reply(std::string_view line);

}  // namespace assay
