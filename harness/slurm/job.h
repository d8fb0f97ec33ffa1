#pragma once

#include <filesystem>
#include <string>

namespace assay {

/// Does one step of an order on a compute node: "export", "run" or "compare". It writes its outcomes beside
/// the order, passes over those that are there already, and never opens the database.
void do_job(const std::string& step, const std::filesystem::path& order_file);

}  // namespace assay
