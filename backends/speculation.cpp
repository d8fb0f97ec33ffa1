#include "assay/backends/speculation.h"

#include "assay/backends/backends.h"

namespace assay {

std::unique_ptr<Drafter> open_drafter(const std::string& setting, const Session& target) {
  if (setting == "none") return nullptr;
  if (setting == "lookup") return lookup_drafter();
  return program_drafter(open_session(setting, target.threads()), target);
}

}  // namespace assay
