#include "assay/harness/matrix/declaration.h"

#include <charconv>
#include <cmath>
#include <iomanip>
#include <sstream>

#include "assay/results/table.h"
#include "assay/runtime/error.h"

namespace assay {
namespace {

struct Line {
  std::string keyword;
  std::string key;
  std::string value;

  double number() const {
    double parsed = NAN;
    std::from_chars(value.data(), value.data() + value.size(), parsed);
    if (!std::isfinite(parsed)) throw InputError("{} {} is not a finite number", keyword, key);
    return parsed;
  }

  double positive(double limit) const {
    if (number() <= 0 || number() > limit) throw InputError("{} cannot be {}", keyword, value);
    return number();
  }
};

/// A cell whose lines are still being read.
struct Draft {
  Declaration declared;
  Settings model_axes;
};

bool apply(const Line& line, Draft& draft) {
  Cell& cell = draft.declared.cell;
  if (line.keyword == "model") {
    draft.model_axes[line.key] = line.value;
  } else if (line.keyword == "axis") {
    cell.settings[line.key] = line.value;
  } else if (line.keyword == "name") {
    draft.declared.label = line.value;
  } else if (line.keyword == "worker") {
    cell.worker.push_back(line.value);
  } else if (line.keyword == "device") {
    cell.device.set(line.key, line.value);
  } else if (line.keyword == "file") {
    cell.files.push_back(line.value);
  } else if (line.keyword == "at_most" || line.keyword == "at_least") {
    cell.expectations.push_back({line.key, line.keyword == "at_most", line.number()});
  } else if (line.keyword == "advisory") {
    cell.advisory.push_back(line.value);
  } else if (line.keyword == "memory_cap") {
    cell.limits.memory_bytes = static_cast<std::uint64_t>(line.positive(0x1p60));
  } else if (line.keyword == "deadline") {
    cell.limits.seconds = line.positive(1e9);
  } else if (line.keyword == "samples") {
    cell.samples = static_cast<int>(line.positive(max_cell_number));
  } else {
    return false;
  }
  return true;
}

/// The model's axes count unless the cell is for another worker and names no model.
Declaration finish(Draft draft) {
  Cell& cell = draft.declared.cell;
  std::string& model = draft.model_axes["model"];
  if (!cell.wrapper().empty() && !model.empty()) {
    throw InputError("a {} has no model; give it an axis() of its own", cell.wrapper());
  }
  if (model.empty() && cell.worker.empty() && cell.wrapper().empty()) model = "bundled";
  if (!model.empty()) cell.settings.merge(draft.model_axes);
  return draft.declared;
}

}  // namespace

std::vector<Declaration> parse_declarations(const std::string& printed) {
  std::vector<Draft> drafts;
  std::istringstream in(printed);
  for (Line line; in >> line.keyword;) {
    const bool whole = static_cast<bool>(in >> std::quoted(line.key) >> std::quoted(line.value));
    if (whole && line.keyword == "cell") {
      drafts.emplace_back();
    } else if (!whole || drafts.empty() || !apply(line, drafts.back())) {
      throw InputError("it printed \"{}\"; only print() may write to standard output",
                       printable(line.keyword.substr(0, 80)));
    }
  }
  std::vector<Declaration> declarations;
  declarations.reserve(drafts.size());
  for (Draft& draft : drafts) declarations.push_back(finish(std::move(draft)));
  return declarations;
}

}  // namespace assay
