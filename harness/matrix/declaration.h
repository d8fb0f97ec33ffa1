#pragma once

#include <string>
#include <vector>

#include "assay/harness/matrix/cell.h"

namespace assay {

/// One combination of axes, as a matrix's program printed it.
struct Declaration {
  Cell cell;          ///< Without a name, and with every axis set, whether it means anything or not.
  std::string label;  ///< The name of its workload or command; may be empty.
};

/// Reads what matrix::print() wrote. Throws InputError on anything else.
std::vector<Declaration> parse_declarations(const std::string& printed);

}  // namespace assay
