#pragma once

#include <memory>
#include <string>

#include "assay/runtime/generation/drafter.h"

namespace assay {

/// The drafter that a user's setting names: "lookup", or the path of a draft program. Null for "none".
std::unique_ptr<Drafter> open_drafter(const std::string& setting, const Session& target);

}  // namespace assay
