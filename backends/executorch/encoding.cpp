#include "assay/backends/executorch/encoding.h"

#include <algorithm>
#include <numeric>

#include "assay/runtime/program/container.h"
#include "pte_generated.h"

namespace assay::pte {
namespace {

using flatbuffers::Offset;

constexpr std::size_t blob_alignment = 16;

std::vector<int> numbers_of(const std::vector<Slot>& slots) {
  std::vector<int> numbers(slots.size());
  std::ranges::transform(slots, numbers.begin(), [](Slot slot) { return static_cast<int>(slot); });
  return numbers;
}

class Encoder {
 public:
  Encoder(const Storage& storage, std::uint64_t head_bytes) : storage_(storage), head_bytes_(head_bytes) {}

  std::string_view encode(std::span<const Method> methods) {
    std::vector<Offset<wire::Method>> encoded;
    encoded.reserve(methods.size());
    for (const Method& method : methods) encoded.push_back(encode(method));

    // Segments may overlap: a tied table is both a constant and the head's weights.
    const Range constant_segment = in_segments(storage_.constant_segment());
    std::map<std::string, Range> names{{"assay.manifest", {0, head_bytes_}}};
    for (const auto& [key, range] : storage_.names()) names[key] = in_segments(range);
    std::map<Range, std::uint32_t> indices{{constant_segment, 0}};
    for (const auto& [key, range] : names) indices[range] = 0;

    std::vector<Offset<wire::Segment>> segments;
    for (auto& [range, index] : indices) {
      index = segments.size();
      segments.push_back(wire::CreateSegment(builder_, range.offset, range.bytes));
    }
    std::vector<Offset<wire::NamedSegment>> named;
    named.reserve(names.size());
    for (const auto& [key, range] : names) {
      named.push_back(wire::CreateNamedSegmentDirect(builder_, key.c_str(), indices[range]));
    }

    const std::vector<Offset<wire::Blob>> none;
    const auto constants = wire::CreateConstantsDirect(builder_, indices[constant_segment], &constants_);
    wire::FinishProgramBuffer(builder_, wire::CreateProgramDirect(builder_, &encoded, &none, &blobs_,
                                                                  &segments, constants, &named));
    return {reinterpret_cast<const char*>(builder_.GetBufferPointer()), builder_.GetSize()};
  }

 private:
  Range in_segments(Range range) const { return {head_bytes_ + range.offset, range.bytes}; }

  Offset<wire::Method> encode(const Method& method) {
    std::vector<Offset<wire::Value>> values;
    values.reserve(method.values.size());
    for (const Value& value : method.values) {
      values.push_back(std::visit([&](const auto& content) { return value_of(content, method); }, value));
    }

    std::map<std::string, int> kernel_indices;
    std::vector<Offset<wire::Kernel>> kernels;
    std::vector<Offset<wire::Delegate>> delegates;
    std::vector<Offset<wire::Instruction>> instructions;
    for (const Call& call : method.calls) {
      if (call.kernel.empty()) {
        instructions.push_back(instruction(wire::Action::delegate, static_cast<int>(delegates.size()), call));
        delegates.push_back(delegate(call.graph));
      } else {
        const auto [known, is_new] = kernel_indices.emplace(call.kernel, kernels.size());
        if (is_new) kernels.push_back(kernel(call.kernel));
        instructions.push_back(instruction(wire::Action::kernel, known->second, call));
      }
    }

    const std::vector<int> inputs = numbers_of(method.inputs);
    const std::vector<int> outputs = numbers_of(method.outputs);
    const std::vector chains{wire::CreateChainDirect(builder_, &inputs, &outputs, &instructions)};
    std::vector<std::int64_t> arenas{0};
    if (method.arena_bytes > 0) arenas.push_back(static_cast<std::int64_t>(method.arena_bytes));
    return wire::CreateMethodDirect(builder_, method.name.c_str(),
                                    wire::CreateNestingDirect(builder_, "", ""), &values, &inputs, &outputs,
                                    &chains, &kernels, &delegates, &arenas);
  }

  Offset<wire::Instruction> instruction(wire::Action action, int callee, const Call& call) {
    const std::vector<int> arguments = numbers_of(call.arguments);
    return wire::CreateInstruction(builder_, action,
                                   wire::CreateCallDirect(builder_, callee, &arguments).Union());
  }

  Offset<wire::Kernel> kernel(const std::string& name) {
    const std::size_t dot = name.find('.');
    const std::string overload = dot == std::string::npos ? "" : name.substr(dot + 1);
    return wire::CreateKernelDirect(builder_, name.substr(0, dot).c_str(), overload.c_str());
  }

  Offset<wire::Delegate> delegate(const std::string& graph) {
    const auto blob = wire::CreateBlobIndex(builder_, false, blobs_.size());
    builder_.ForceVectorAlignment(graph.size(), 1, blob_alignment);
    blobs_.push_back(wire::CreateBlob(
        builder_, builder_.CreateVector(reinterpret_cast<const std::uint8_t*>(graph.data()), graph.size())));
    const std::vector<Offset<wire::Nothing>> no_options;
    return wire::CreateDelegateDirect(builder_, "XnnpackBackend", blob, &no_options);
  }

  template <class Table>
  Offset<wire::Value> wrap(Offset<Table> table) {
    return wire::CreateValue(builder_, wire::ContentTraits<Table>::enum_value, table.Union());
  }

  Offset<wire::Value> value_of(None, const Method&) { return wrap(wire::CreateNothing(builder_)); }
  Offset<wire::Value> value_of(std::int64_t x, const Method&) {
    return wrap(wire::CreateInteger(builder_, x));
  }
  Offset<wire::Value> value_of(bool x, const Method&) { return wrap(wire::CreateBoolean(builder_, x)); }
  Offset<wire::Value> value_of(double x, const Method&) { return wrap(wire::CreateReal(builder_, x)); }

  Offset<wire::Value> value_of(const std::string& text, const Method&) {
    return wrap(wire::CreateText(builder_, builder_.CreateString(text)));
  }

  Offset<wire::Value> value_of(const std::vector<Slot>& slots, const Method&) {
    return wrap(wire::CreateTensors(builder_, builder_.CreateVector(numbers_of(slots))));
  }

  Offset<wire::Value> value_of(const TensorValue& tensor, const Method& method) {
    std::uint32_t constant = 0;
    Offset<wire::Placement> placement;
    if (tensor.home == Home::constant) {
      constant = constants_.size();
      constants_.push_back(tensor.offset - storage_.constant_segment().offset);
    } else if (tensor.home != Home::caller) {
      placement =
          wire::CreatePlacement(builder_, 1, static_cast<std::uint32_t>(tensor.offset), tensor.offset >> 32);
    }
    const Shape shape = method.bound(tensor.shape);
    std::vector<std::uint8_t> order(shape.size());
    std::iota(order.begin(), order.end(), 0);
    const bool may_shrink = shape != tensor.shape && method.longest_call > 1;
    return wrap(wire::CreateTensorDirect(builder_, static_cast<std::int8_t>(tensor.element), &shape, &order,
                                         constant, placement, may_shrink));
  }

  const Storage& storage_;
  std::uint64_t head_bytes_;
  flatbuffers::FlatBufferBuilder builder_;
  std::vector<Offset<wire::Blob>> blobs_;
  std::vector<std::uint64_t> constants_{0};
};

}  // namespace

std::string encode_program(std::span<const Method> methods, const Storage& storage,
                           std::uint64_t head_bytes) {
  Encoder encoder(storage, head_bytes);
  const std::string_view flatbuffer = encoder.encode(methods);

  // The header begins as a FlatBuffer does. The rest of it is wedged in, which moves only the root table.
  PteHeader header;
  flatbuffer.copy(reinterpret_cast<char*>(&header.root_offset), sizeof header.root_offset);
  header.root_offset += header.extension_bytes;
  header.program_bytes = flatbuffer.size() + header.extension_bytes;
  header.segments_offset = round_up(header.program_bytes, weights_alignment);
  header.segment_bytes = head_bytes + storage.bytes();

  std::string program(reinterpret_cast<const char*>(&header), sizeof header);
  program += flatbuffer.substr(sizeof header - header.extension_bytes);
  program.resize(header.segments_offset);
  return program;
}

}  // namespace assay::pte
