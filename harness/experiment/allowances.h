#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "assay/harness/git/repository.h"
#include "assay/results/metric.h"

namespace assay {

/// At the repository's root, where it is reviewed with the change.
inline const std::string allowances_file = "assay-allowances.json";

/// Permission for one intended change.
struct Allowance {
  std::string filter;  ///< A regular expression for cells' names.
  std::string metric;  ///< A metric's name, or a kind such as "accuracy".
  double up_to = 0;    ///< How much more it may cost: 0.1 is 10%.
  std::string reason;
  std::string added;  ///< When. It tells apart two allowances that are otherwise alike.

  bool operator==(const Allowance&) const = default;
};

/// The allowances that `head` has and `base` lacks. So one that has been merged is spent, and cannot excuse a
/// later change. Throws InputError when the head's file is malformed.
std::vector<Allowance> allowances_between(const Repository& repository, const Commit& base,
                                          const Commit& head);

/// Adds to a file, which need not exist. Throws InputError, changing nothing, when either is malformed.
void add_allowance(const std::filesystem::path& file, const Allowance& allowance);

/// All that is allowed of one metric in one cell: several allowances compound.
std::optional<Allowance> allowance_for(const std::vector<Allowance>& allowances, const std::string& cell,
                                       const Metric& metric);

}  // namespace assay
