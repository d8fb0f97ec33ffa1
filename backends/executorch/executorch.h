#pragma once

#include <optional>
#include <string>

#include "assay/runtime/backend.h"

// The `xnnpack` back end's programs as files that ExecuTorch loads. docs/executorch.md is the manual.
namespace assay {

/// Why ExecuTorch cannot run the recipe, with the nearest that it can; or nothing.
std::optional<std::string> executorch_unsupported(const Recipe& recipe);

/// Narrows each group until it divides its rows. Throws InputError, with the nearest recipe that runs, when
/// this model's tensors have no kernel. XNNPACK's own lowering comes first.
void fit_to_executorch(Graph& graph, const Recipe& recipe);

/// A Packager. The file holds the program too, so Program opens it.
std::vector<std::string> package_pte(const Program& program, const std::filesystem::path& output,
                                     const Progress& progress);

}  // namespace assay
