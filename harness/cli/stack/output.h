#pragma once

#include <nlohmann/json_fwd.hpp>

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>

#include "assay/runtime/program/program.h"

// What the stack's commands print alike.
namespace assay {

using Json = nlohmann::ordered_json;

/// On one line.
void print_json(const Json& result);

/// One line of a result for people: a label, then the value in a column.
void print_field(std::string_view label, std::string_view value);

/// "backend=xnnpack dtype=fp32 ..."
std::string format_settings(const Settings& settings);

/// Over all of a graph's tensors, with their scales and padding.
double bits_per_weight(const Graph& graph);

/// What export and inspect both say of a program.
Json program_json(const std::filesystem::path& path, std::uint64_t file_bytes, const Manifest& manifest);

}  // namespace assay
