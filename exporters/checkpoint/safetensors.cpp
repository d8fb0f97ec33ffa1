#include "assay/exporters/checkpoint/safetensors.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <array>
#include <bit>
#include <cctype>
#include <set>

#include "assay/exporters/checkpoint/model_settings.h"

namespace assay {
namespace {

using nlohmann::json;

static_assert(std::endian::native == std::endian::little, "weight files are little-endian");

constexpr std::uint64_t max_header_bytes = std::uint64_t{16} << 20;
constexpr std::size_t length_bytes = sizeof(std::uint64_t);
constexpr std::array<std::string_view, 3> type_names = {"F32", "F16", "BF16"};  // In DType's order.

// Its offset is counted from the end of the header.
StoredTensor read_entry(const std::shared_ptr<const InputFile>& file, const std::string& name,
                        const json& entry) {
  StoredTensor tensor{.file = file, .name = name};
  try {
    const auto type_name = entry.at("dtype").get<std::string>();
    const auto* type = std::ranges::find(type_names, type_name);
    if (type == type_names.end()) throw tensor.unsupported_type(type_name);
    tensor.type = static_cast<DType>(type - type_names.begin());

    const auto count = [&](const json& value) {
      if (!value.is_number_unsigned()) throw tensor.refusal("has a size or offset that is not a count");
      return value.get<std::uint64_t>();
    };
    for (const json& size : entry.at("shape")) tensor.shape.push_back(static_cast<std::int64_t>(count(size)));
    tensor.row_stride = tensor.columns();
    tensor.offset = count(entry.at("data_offsets").at(0));
    if (count(entry.at("data_offsets").at(1)) - tensor.offset != tensor.extent_bytes()) {
      throw tensor.refusal("has offsets that do not match its shape");
    }
    return tensor;
  } catch (const json::exception&) {
    throw tensor.refusal("lacks a valid dtype, shape or data_offsets");
  }
}

}  // namespace

void read_safetensors(const std::shared_ptr<const InputFile>& file, StoredModel& model) {
  const std::string origin = file->path().string();
  std::uint64_t header_bytes = 0;
  file->read(0, std::as_writable_bytes(std::span(&header_bytes, 1)));
  if (header_bytes > max_header_bytes) {
    throw InputError("{}: the safetensors header claims {} bytes; the limit is {}", origin, header_bytes,
                     max_header_bytes);
  }
  const json header = parse_json_object(file->read(length_bytes, header_bytes), origin);

  std::vector<StoredTensor> tensors;
  for (const auto& [name, entry] : header.items()) {
    if (name != "__metadata__") tensors.push_back(read_entry(file, name, entry));
  }
  std::ranges::sort(tensors, {}, &StoredTensor::offset);
  const std::uint64_t start = length_bytes + header_bytes;
  std::uint64_t end = start;
  for (StoredTensor& tensor : tensors) {
    tensor.offset += start;
    if (tensor.offset != end) throw tensor.refusal("does not start where the tensor before it ends");
    if (__builtin_add_overflow(end, tensor.extent_bytes(), &end)) throw tensor.refusal("is impossibly large");
    model.tensors[tensor.name].push_back(tensor);
  }
  if (end != file->size()) {
    throw InputError("{}: the file is {}: expected {} bytes, found {}; copy or download it again", origin,
                     end > file->size() ? "cut short" : "too long", end, file->size());
  }
}

std::string lay_out_safetensors(std::span<StoredTensor> tensors) {
  json header = {{"__metadata__", {{"format", "pt"}}}};
  std::uint64_t end = 0;
  for (StoredTensor& tensor : tensors) {
    tensor.row_stride = tensor.columns();
    tensor.offset = end;
    end += tensor.extent_bytes();
    header[tensor.name] = {{"dtype", type_names.at(static_cast<std::size_t>(tensor.type))},
                           {"shape", tensor.shape},
                           {"data_offsets", {tensor.offset, end}}};
  }
  std::string text = header.dump();
  text.append(-text.size() % length_bytes, ' ');  // Aligns the values.
  for (StoredTensor& tensor : tensors) tensor.offset += length_bytes + text.size();
  const auto length = std::bit_cast<std::array<char, length_bytes>>(std::uint64_t{text.size()});
  return std::string(length.data(), length.size()) + text;
}

bool is_plain_name(std::string_view name) {
  const auto plain = [](unsigned char c) { return std::isalnum(c) != 0 || c == '.' || c == '-' || c == '_'; };
  return !name.empty() && name.front() != '.' && std::ranges::all_of(name, plain);
}

std::vector<std::string> read_shard_names(const std::filesystem::path& index) {
  const std::string origin = index.string();
  const json weight_map = parse_json_object(read_text(index, max_header_bytes), origin)["weight_map"];
  if (!weight_map.is_object() || weight_map.empty()) throw InputError("{}: it has no \"weight_map\"", origin);
  std::set<std::string> names;
  for (const json& name : weight_map) {
    if (!name.is_string() || !is_plain_name(name.get<std::string>())) {
      throw InputError("{}: {:.200} is not the name of a file beside the index", origin, name.dump());
    }
    names.insert(name.get<std::string>());
  }
  return {names.begin(), names.end()};
}

}  // namespace assay
