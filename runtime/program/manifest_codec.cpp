#include "assay/runtime/program/manifest_codec.h"

#include <algorithm>

#include "assay/runtime/error.h"
#include "program_generated.h"

namespace assay {
namespace {

using Builder = flatbuffers::FlatBufferBuilder;

template <class Enum>
std::uint8_t number_of(Enum value) {
  return static_cast<std::uint8_t>(value);
}

auto encode(Builder& builder, const Settings::value_type& setting) {
  return format::CreateSettingDirect(builder, setting.first.c_str(), setting.second.c_str());
}

auto encode(Builder& builder, const Tensor& tensor) {
  const Scheme& s = tensor.scheme;
  const auto scheme = format::CreateSchemeDirect(builder, s.bits, s.group, s.symmetric, s.signed_scales,
                                                 &s.levels, number_of(s.float_type), s.activation_bits,
                                                 s.activation_group, s.scale_steps);
  return format::CreateTensorDirect(builder, tensor.name.c_str(), tensor.rows, tensor.columns, scheme,
                                    number_of(tensor.layout), tensor.offset, tensor.stored);
}

auto encode(Builder& builder, const Node& node) {
  return format::CreateNodeDirect(builder, number_of(node.op), node.name.c_str(), node.width, &node.inputs,
                                  &node.tensors, node.head_dim, node.epsilon, node.grid.bits, node.grid.scale,
                                  node.grid.zero_point);
}

auto encode(Builder& builder, const Block& block) {
  return format::CreateBlockDirect(builder, block.name.c_str(), block.begin, block.end);
}

auto encode(Builder& builder, const Attachment& attachment) {
  return format::CreateAttachmentDirect(builder, attachment.name.c_str(), attachment.bytes,
                                        attachment.offset);
}

template <class Range>
auto encode_each(Builder& builder, const Range& items) {
  std::vector<decltype(encode(builder, *items.begin()))> tables;
  tables.reserve(items.size());
  for (const auto& item : items) tables.push_back(encode(builder, item));
  return tables;
}

template <class T>
std::vector<T> copy_of(const flatbuffers::Vector<T>* values) {
  return {values->begin(), values->end()};
}

Settings::value_type decode(const format::Setting& setting) {
  return {setting.name()->str(), setting.value()->str()};
}

Tensor decode(const format::Tensor& tensor) {
  const format::Scheme& s = *tensor.scheme();
  return {tensor.name()->str(),
          tensor.rows(),
          tensor.columns(),
          {s.bits(), s.group(), s.symmetric(), s.signed_scales(), copy_of(s.levels()),
           static_cast<DType>(s.float_type()), s.activation_bits(), s.activation_group(), s.scale_steps()},
          static_cast<Layout>(tensor.layout()),
          tensor.offset(),
          tensor.stored()};
}

Node decode(const format::Node& node) {
  return {static_cast<Op>(node.op()),
          node.name()->str(),
          node.width(),
          copy_of(node.inputs()),
          copy_of(node.tensors()),
          node.head_dim(),
          node.epsilon(),
          {node.grid_bits(), node.grid_scale(), node.grid_zero_point()}};
}

Block decode(const format::Block& block) { return {block.name()->str(), block.begin(), block.end()}; }

Attachment decode(const format::Attachment& attachment) {
  return {attachment.name()->str(), attachment.bytes(), attachment.offset()};
}

template <class Container, class Tables>
Container decode_each(const Tables* tables) {
  Container items;
  if (tables == nullptr) return items;
  for (const auto* table : *tables) items.insert(items.end(), decode(*table));
  return items;
}

void validate(const Manifest& manifest) {
  manifest.graph.validate();
  const Recipe& recipe = manifest.recipe;
  if (recipe.max_context < 1 || recipe.max_seq_len < 1 || recipe.kv != manifest.graph.kv) {
    throw InputError("its recipe does not fit its graph");
  }
  const auto known = [&](Token id) { return id >= 0 && id < manifest.graph.vocabulary(); };
  if (!known(manifest.bos.value_or(0)) || !std::ranges::all_of(manifest.eos, known)) {
    throw InputError("its BOS or EOS id is outside its vocabulary");
  }
}

}  // namespace

std::string encode_manifest(const Manifest& manifest, std::string_view tokenizer) {
  Builder builder;
  const Graph& graph = manifest.graph;
  const auto recipe = encode_each(builder, manifest.recipe.settings());
  const auto tensors = encode_each(builder, graph.tensors);
  const auto nodes = encode_each(builder, graph.nodes);
  const auto blocks = encode_each(builder, graph.blocks);
  const auto provenance = encode_each(builder, manifest.provenance);
  const auto attachments = encode_each(builder, manifest.attachments);
  const std::vector<std::uint8_t> tokenizer_bytes(tokenizer.begin(), tokenizer.end());
  builder.Finish(
      format::CreateManifestDirect(builder, &recipe, &tensors, &nodes, &blocks, number_of(graph.kv),
                                   number_of(graph.kv_type), manifest.bos.value_or(-1), &manifest.eos,
                                   manifest.metadata.c_str(), &provenance, &tokenizer_bytes, &attachments));
  return {reinterpret_cast<const char*>(builder.GetBufferPointer()), builder.GetSize()};
}

DecodedManifest decode_manifest(std::string_view bytes) {
  if (bytes.size() >= FLATBUFFERS_MAX_BUFFER_SIZE) throw InputError("its manifest is over 2 GiB");
  flatbuffers::Verifier verifier(reinterpret_cast<const std::uint8_t*>(bytes.data()), bytes.size());
  if (!format::VerifyManifestBuffer(verifier)) throw InputError("its manifest is malformed");
  const format::Manifest& root = *format::GetManifest(bytes.data());

  Manifest manifest{
      .recipe = Recipe::parse(decode_each<Settings>(root.recipe())),
      .graph = {decode_each<std::vector<Tensor>>(root.tensors()),
                decode_each<std::vector<Node>>(root.nodes()), decode_each<std::vector<Block>>(root.blocks()),
                static_cast<KvMode>(root.kv()), static_cast<DType>(root.kv_type())},
      .bos = root.bos() < 0 ? std::nullopt : std::optional(root.bos()),
      .eos = copy_of(root.eos()),
      .metadata = root.metadata()->str(),
      .provenance = decode_each<Settings>(root.provenance()),
      .attachments = decode_each<std::vector<Attachment>>(root.attachments())};
  validate(manifest);
  return {std::move(manifest),
          {reinterpret_cast<const char*>(root.tokenizer()->data()), root.tokenizer()->size()}};
}

}  // namespace assay
