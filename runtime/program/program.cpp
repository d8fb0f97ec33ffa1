#include "assay/runtime/program/program.h"

#include <xxhash.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

#include "assay/runtime/error.h"
#include "assay/runtime/program/container.h"
#include "assay/runtime/program/layout.h"
#include "assay/runtime/program/manifest_codec.h"

namespace assay {
namespace {

static_assert(std::endian::native == std::endian::little, "programs are mapped, and are little-endian");

constexpr std::array<char, 8> signature{'A', 'S', 'S', 'A', 'Y', 'P', 'R', 'G'};
constexpr std::uint64_t format_version = 1;

/// Twice the largest tokenizer, which is nearly all of a manifest.
constexpr std::uint64_t max_manifest_bytes = 128 << 20;

struct Header {
  std::array<char, 8> signature;
  std::uint64_t version;
  std::uint64_t manifest_bytes;  ///< The manifest follows the header.
  std::uint64_t manifest_hash;
  std::uint64_t weights_offset;
  std::uint64_t file_bytes;
};

std::uint64_t checksum(std::string_view bytes) { return XXH3_64bits(bytes.data(), bytes.size()); }

/// The program of ours that a .pte holds, or any other file whole.
std::string_view unwrap(std::string_view file) {
  PteHeader header;
  const std::size_t read = file.copy(reinterpret_cast<char*>(&header), sizeof header);
  if (read < sizeof header || header.identifier != PteHeader{}.identifier) return file;

  const bool has_sizes =
      header.extension == PteHeader{}.extension && header.extension_bytes >= PteHeader{}.extension_bytes;
  if (has_sizes && (header.segments_offset > file.size() ||
                    header.segment_bytes != file.size() - header.segments_offset)) {
    throw InputError("expected {} bytes, found {}", header.segments_offset + header.segment_bytes,
                     file.size());
  }
  if (!has_sizes || header.segments_offset % weights_alignment != 0 ||
      !file.substr(header.segments_offset).starts_with({signature.data(), signature.size()})) {
    throw InputError(
        "an ExecuTorch program that `assay export` did not write; a matrix can measure it as a model");
  }
  return file.substr(header.segments_offset);
}

Header read_header(std::string_view file) {
  Header header{};
  if (!file.empty()) std::memcpy(&header, file.data(), std::min(sizeof header, file.size()));
  if (header.signature != signature) throw InputError("not a program that `assay export` wrote");
  if (file.size() < sizeof header) throw InputError("cut short within its header, at {} bytes", file.size());
  if (header.version != format_version) {
    throw InputError("its format is version {}, and this Assay reads version {}", header.version,
                     format_version);
  }
  if (header.file_bytes != file.size()) {
    throw InputError("expected {} bytes, found {}", header.file_bytes, file.size());
  }
  if (header.weights_offset > file.size() || header.weights_offset % weights_alignment != 0 ||
      header.weights_offset < sizeof header ||
      header.manifest_bytes > header.weights_offset - sizeof header) {
    throw InputError("its header is damaged");
  }
  if (header.manifest_bytes > max_manifest_bytes)
    throw InputError("its manifest is longer than the limit of {} bytes", max_manifest_bytes);
  return header;
}

void check_placement(const std::string& name, std::uint64_t offset, std::uint64_t bytes,
                     std::uint64_t weight_bytes) {
  if (offset % tensor_alignment != 0 || offset > weight_bytes || bytes > weight_bytes - offset) {
    throw InputError("'{}' lies outside the file", name);
  }
}

}  // namespace

Program::Program(const std::filesystem::path& path) : file_(path) {
  try {
    const std::string_view file = unwrap({file_.as<char>(), file_.size()});
    const Header header = read_header(file);
    const std::string_view encoded = file.substr(sizeof header, header.manifest_bytes);
    if (checksum(encoded) != header.manifest_hash) throw InputError("its manifest is damaged");

    DecodedManifest decoded = decode_manifest(encoded);
    manifest_ = std::move(decoded.manifest);
    tokenizer_ = decoded.tokenizer;
    weights_ = reinterpret_cast<const std::byte*>(file.data()) + header.weights_offset;
    const std::uint64_t weight_bytes = file.size() - header.weights_offset;
    for (const Tensor& tensor : graph().tensors) {
      if (tensor.stored) check_placement(tensor.name, tensor.offset, tensor.bytes(), weight_bytes);
    }
    for (const auto& [name, bytes, offset] : manifest_.attachments)
      check_placement(name, offset, bytes, weight_bytes);
  } catch (const InputError& error) {
    throw InputError("{}: {}", path.string(), error.what());
  }
}

std::string_view Program::attachment(std::string_view name) const {
  const auto found = std::ranges::find(manifest_.attachments, name, &Attachment::name);
  if (found == manifest_.attachments.end()) throw InputError("the program holds no '{}'", name);
  return {reinterpret_cast<const char*>(weights_ + found->offset), found->bytes};
}

const std::byte* Program::data(const Tensor& tensor) const {
  if (!tensor.stored) throw InputError("the program holds '{}' only in its target's own form", tensor.name);
  return weights_ + tensor.offset;
}

void Program::release(const Tensor& tensor) const { file_.release(data(tensor), tensor.bytes()); }

std::string serialize_head(Manifest& manifest, std::string_view tokenizer) {
  std::uint64_t weight_bytes = 0;
  for (Tensor& tensor : manifest.graph.tensors) {
    tensor.offset = weight_bytes;
    if (tensor.stored) weight_bytes += tensor.bytes();
  }
  for (Attachment& attachment : manifest.attachments) {
    attachment.offset = round_up(weight_bytes, weights_alignment);
    weight_bytes = attachment.offset + attachment.bytes;
  }
  return encode_head(manifest, tokenizer, weight_bytes);
}

std::string encode_head(const Manifest& manifest, std::string_view tokenizer, std::uint64_t weight_bytes) {
  const std::string encoded = encode_manifest(manifest, tokenizer);
  const std::uint64_t weights_offset = round_up(sizeof(Header) + encoded.size(), weights_alignment);
  const Header header{signature,         format_version, encoded.size(),
                      checksum(encoded), weights_offset, weights_offset + weight_bytes};

  std::string head(reinterpret_cast<const char*>(&header), sizeof header);
  head += encoded;
  head.resize(weights_offset);
  return head;
}

}  // namespace assay
