#pragma once

#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "assay/exporters/checkpoint/stored_tensor.h"

namespace assay {

/// Adds the file's tensors to `model`. Throws InputError unless they fill the file exactly.
void read_safetensors(const std::shared_ptr<const InputFile>& file, StoredModel& model);

/// Lays `tensors` end to end, sets their offsets, and returns the bytes that go before them.
std::string lay_out_safetensors(std::span<StoredTensor> tensors);

/// Whether `name` is safe in a path and in a URL: letters, digits, '.', '-' and '_', and no leading dot.
bool is_plain_name(std::string_view name);

/// The files that a *.index.json lists. Throws InputError unless each has a plain name.
std::vector<std::string> read_shard_names(const std::filesystem::path& index);

}  // namespace assay
