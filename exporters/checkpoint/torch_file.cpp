#include "assay/exporters/checkpoint/torch_file.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "assay/exporters/checkpoint/pickle.h"
#include "assay/exporters/checkpoint/zip_archive.h"

namespace assay {
namespace {

using Kind = Pickled::Kind;
using Entries = std::map<std::string_view, const Pickled*>;

constexpr std::array<std::string_view, 3> storage_names = {"FloatStorage", "HalfStorage",
                                                           "BFloat16Storage"};  // In DType's order.
constexpr std::size_t max_name_bytes = 256;
constexpr std::size_t max_axes = 8;

// A key may be repeated by reference, so its length is bounded to keep a small pickle from costing much.
Entries entries_of(const Pickled& mapping, std::string_view origin) {
  if (mapping.kind != Kind::dict && (mapping.kind != Kind::call || mapping.text != "OrderedDict")) {
    throw InputError("{}: it holds no dictionary of tensors; save the model's state_dict()", origin);
  }
  Entries entries;
  for (std::size_t i = 0; i + 1 < mapping.items.size(); i += 2) {
    const std::string_view key = mapping.items[i]->text;
    if (key.size() > max_name_bytes)
      throw InputError("{}: a name is over {} bytes long", origin, max_name_bytes);
    entries[key] = mapping.items[i + 1];
  }
  return entries;
}

std::string as_json(const Entries& settings) {
  std::vector<std::string> members;
  for (const auto& [key, value] : settings) {
    std::string text = "{}";  // Is refused by name, if anybody reads it.
    if (value->kind == Kind::none) text = "null";
    if (value->kind == Kind::boolean) text = fmt::to_string(value->integer != 0);
    if (value->kind == Kind::integer) text = fmt::to_string(value->integer);
    if (value->kind == Kind::real) text = fmt::to_string(value->real);
    if (value->kind == Kind::text) text = fmt::format("{:?}", value->text.substr(0, max_name_bytes));
    members.push_back(fmt::format("{:?}: {}", key, text));
  }
  return fmt::format("{{{}}}", fmt::join(members, ", "));
}

/// Interprets `_rebuild_tensor_v2(storage, offset, shape, strides, ...)`, where the storage is identified by
/// the tuple `("storage", type, key, device, size)`.
class TensorReader {
 public:
  TensorReader(const ZipArchive& archive, const std::string& root, StoredTensor named)
      : archive_(archive), root_(root), tensor_(std::move(named)) {}

  StoredTensor read(const Pickled& value) {
    const bool is_parameter = value.kind == Kind::call && value.text == "_rebuild_parameter";
    const Pickled& call = is_parameter ? argument(value, 0, Kind::call) : value;
    if (call.kind != Kind::call || call.text != "_rebuild_tensor_v2") {
      throw tensor_.refusal(fmt::format(
          "is not a plain float tensor{}{:.80}; Assay executes nothing in a pickle",
          call.kind == Kind::call ? " but a call to " : "", call.kind == Kind::call ? call.text : ""));
    }
    // A seventh argument marks a view that is negated or conjugated when read.
    if (call.arguments->items.size() > 6 && !call.arguments->items[6]->items.empty()) throw not_contiguous();
    const Pickled& storage = argument(call, 0, Kind::persistent);
    read_type(argument(storage, 1, Kind::global).text);
    tensor_.shape = integers(argument(call, 2, Kind::sequence));
    read_strides(integers(argument(call, 3, Kind::sequence)));
    place(argument(storage, 2, Kind::text).text, argument(call, 1, Kind::integer).integer);
    return tensor_;
  }

 private:
  InputError malformed() const { return tensor_.refusal("is not described as torch.save describes tensors"); }

  InputError not_contiguous() const {
    return tensor_.refusal("is a transposed or strided view; save a .contiguous() copy of it");
  }

  const Pickled& argument(const Pickled& call, std::size_t index, Kind kind) const {
    const std::vector<const Pickled*>& arguments = call.arguments->items;
    if (index >= arguments.size() || arguments[index]->kind != kind) throw malformed();
    return *arguments[index];
  }

  Shape integers(const Pickled& tuple) const {
    if (tuple.items.size() > max_axes) throw malformed();
    Shape values;
    for (const Pickled* item : tuple.items) {
      if (item->kind != Kind::integer) throw malformed();
      values.push_back(item->integer);
    }
    return values;
  }

  void read_type(std::string_view name) {
    const auto* type = std::ranges::find(storage_names, name);
    if (type == storage_names.end()) throw tensor_.unsupported_type(name);
    tensor_.type = static_cast<DType>(type - storage_names.begin());
  }

  // Rows may lie anywhere, but each must be one run of values.
  void read_strides(const Shape& strides) {
    if (strides.size() != tensor_.shape.size()) throw malformed();
    std::int64_t dense = tensor_.columns();
    tensor_.row_stride = strides.empty() ? dense : strides.front();
    for (std::size_t axis = 1; axis < strides.size(); ++axis) {
      dense /= tensor_.shape[axis];
      if (strides[axis] != dense && tensor_.shape[axis] > 1) throw not_contiguous();
    }
  }

  void place(std::string_view key, std::uint64_t first_value) {
    if (key.size() > max_name_bytes) throw malformed();
    const auto [offset, size] = archive_.locate(fmt::format("{}data/{}", root_, key));
    const std::uint64_t file_size = tensor_.file->size();
    const std::uint64_t skipped = first_value * size_of(tensor_.type);
    if (size > file_size || offset > file_size - size || first_value > size ||
        skipped + tensor_.extent_bytes() > size) {
      throw tensor_.refusal("reaches past the end of its data");
    }
    tensor_.offset = offset + skipped;
  }

  const ZipArchive& archive_;
  const std::string& root_;
  StoredTensor tensor_;
};

}  // namespace

void read_torch_file(const std::shared_ptr<const InputFile>& file, StoredModel& model) {
  const std::string origin = file->path().string();
  const ZipArchive archive(file->path());
  const std::string first = archive.first_name();
  const std::string root = first.substr(0, first.find('/') + 1);
  if (!archive.has(root + "data.pkl"))
    throw InputError("{}: a zip archive, but not one from torch.save", origin);
  if (archive.has(root + "byteorder") && archive.read(root + "byteorder", max_name_bytes) != "little") {
    throw InputError("{}: big-endian weights are not supported", origin);
  }
  const std::string bytes = archive.read(root + "data.pkl", Pickle::max_bytes);
  const Pickle pickle(bytes, origin);

  Entries entries = entries_of(pickle.root(), origin);
  if (entries.contains("model_args")) model.settings = as_json(entries_of(*entries["model_args"], origin));
  if (entries.contains("model")) entries = entries_of(*entries["model"], origin);
  for (const auto& [key, value] : entries) {
    constexpr std::string_view compiled = "_orig_mod.";  // torch.compile puts this before every name.
    const std::string name(key.substr(key.starts_with(compiled) ? compiled.size() : 0));
    model.tensors[name].push_back(TensorReader(archive, root, {.file = file, .name = name}).read(*value));
  }
}

}  // namespace assay
