#pragma once

#include <string_view>

namespace assay {

/// Throws InputError, naming `what`, unless the text is a whole number within the bounds.
int parse_number(std::string_view what, std::string_view text, int lowest, int highest);

}  // namespace assay
