#pragma once

#include <filesystem>
#include <string>

#include "assay/results/record.h"

namespace assay {

/// This machine's name in results: $ASSAY_DEVICE, else its processor's name and how many threads it may use.
/// Not the host's name, which changes with every CI job.
std::string local_device();

/// The distribution and the kernel.
std::string local_os();

/// A run of `matrix` on this machine, at the commit and uncommitted changes of the repository that
/// `directory` is in, if any.
RunRecord describe_run(const std::string& matrix, const std::filesystem::path& directory = ".");

}  // namespace assay
