// package_pte(): streams a program's tensors into their envelope.
#include <fmt/core.h>

#include <algorithm>

#include "assay/backends/executorch/envelope.h"
#include "assay/backends/executorch/executorch.h"
#include "assay/runtime/hash.h"
#include "assay/runtime/platform/file.h"
#include "assay/runtime/program/layout.h"

namespace assay {
namespace {

constexpr std::uint64_t piece_bytes = 2 << 20;

/// Calls visit(offset, bytes) along a tensor, of which only a piece is ever resident.
template <class Visit>
void for_each_piece(const Program& program, const Tensor& tensor, Visit visit) {
  for (std::uint64_t offset = 0; offset < tensor.bytes(); offset += piece_bytes) {
    const std::uint64_t bytes = std::min(piece_bytes, tensor.bytes() - offset);
    const Tensor piece{
        .rows = 1, .columns = static_cast<int>(bytes / sizeof(float)), .offset = tensor.offset + offset};
    visit(offset, std::span(program.data(piece), bytes));
    program.release(piece);
  }
}

std::string identify(const Program& program, const Tensor& tensor) {
  std::string parts = fmt::format("{} {} {}", tensor.rows, tensor.columns, describe(tensor.scheme));
  for_each_piece(program, tensor, [&](std::uint64_t, std::span<const std::byte> bytes) {
    parts += hash_of(std::string_view(reinterpret_cast<const char*>(bytes.data()), bytes.size()));
  });
  return hash_of(parts);
}

/// Our layout in rows is ExecuTorch's, except that its 8-bit codes are signed.
void copy_tensor(const Program& program, const Tensor& tensor, const OutputFile& file, std::uint64_t start) {
  const std::uint64_t signed_bytes = tensor.scheme.bits == 8 ? tensor.elements() : 0;
  std::vector<std::byte> flipped;
  for_each_piece(program, tensor, [&](std::uint64_t offset, std::span<const std::byte> bytes) {
    if (offset < signed_bytes) {
      flipped.assign(bytes.begin(), bytes.end());
      for (std::byte& code :
           std::span(flipped).first(std::min<std::uint64_t>(bytes.size(), signed_bytes - offset))) {
        code ^= std::byte{0x80};
      }
      bytes = flipped;
    }
    file.write(start + offset, bytes);
  });
}

}  // namespace

std::vector<std::string> package_pte(const Program& program, const std::filesystem::path& output,
                                     const Progress& progress) {
  const std::vector<Tensor>& tensors = program.graph().tensors;
  std::vector<std::string> hashes(tensors.size());
  std::ranges::transform(tensors, hashes.begin(),
                         [&](const Tensor& tensor) { return identify(program, tensor); });
  const pte::Envelope envelope =
      pte::make_envelope(program.manifest(), program.tokenizer(), std::move(hashes));

  OutputFile file(output);
  file.write(0, std::as_bytes(std::span(envelope.front)));
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    copy_tensor(program, tensors[i], file, envelope.front.size() + envelope.tensors[i].offset);
    if (progress) progress("package", static_cast<double>(i + 1) / static_cast<double>(tensors.size()));
  }
  file.write(envelope.file_bytes - envelope.back.size(), std::as_bytes(std::span(envelope.back)));
  file.commit();
  return envelope.notes;
}

}  // namespace assay
