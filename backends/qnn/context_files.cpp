#include "assay/backends/qnn/context_files.h"

#include <algorithm>

#include "assay/runtime/error.h"
#include "assay/runtime/hash.h"
#include "assay/runtime/platform/file.h"

namespace assay::qnn {
namespace fs = std::filesystem;
namespace {

constexpr const char* hash_key = "contexts_hash";

std::string hash_of_attachments(const Manifest& manifest, const fs::path& folder) {
  std::string hashes;
  for (const Attachment& attachment : manifest.attachments) hashes += hash_of_file(folder / attachment.name);
  return hash_of(hashes);
}

void copy_into(const OutputFile& file, std::uint64_t offset, const fs::path& path) {
  constexpr std::uint64_t slice = 1 << 20;
  const InputFile source(path);
  for (std::uint64_t done = 0; done < source.size(); done += slice) {
    const std::string bytes = source.read(done, std::min(slice, source.size() - done));
    file.write(offset + done, std::as_bytes(std::span(bytes)));
  }
}

Manifest packaged(Manifest manifest, const fs::path& folder) {
  Graph& graph = manifest.graph;
  for (Tensor& tensor : graph.tensors) tensor.stored = false;
  for (const Node& node : graph.nodes) {
    if (node.op == Op::embedding || node.op == Op::rope) graph.tensors[node.tensors[0]].stored = true;
  }
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    manifest.attachments.push_back({entry.path().filename(), entry.file_size()});
  }
  std::ranges::sort(manifest.attachments, {}, &Attachment::name);
  manifest.provenance[hash_key] = hash_of_attachments(manifest, folder);
  return manifest;
}

}  // namespace

std::string wrapper_name(int shard, const Call& call) {
  return fmt::format("shard_{}_{}.onnx", shard, call.name);
}

Sharing sharing_of(const Recipe& recipe, const Call& call) {
  if (!shares_weights(recipe)) return Sharing::none;
  return call.name == calls_of(recipe).back().name ? Sharing::last : Sharing::more_follow;
}

void write_with_contexts(const Program& program, const fs::path& folder, const fs::path& output) {
  Manifest manifest = packaged(program.manifest(), folder);
  const std::string head = serialize_head(manifest, program.tokenizer());
  OutputFile file(output);
  file.write(0, std::as_bytes(std::span(head)));
  for (std::size_t i = 0; i < manifest.graph.tensors.size(); ++i) {
    if (!manifest.graph.tensors[i].stored) continue;
    const Tensor& source = program.graph().tensors[i];
    file.write(head.size() + manifest.graph.tensors[i].offset, {program.data(source), source.bytes()});
    program.release(source);
  }
  for (const Attachment& attachment : manifest.attachments) {
    copy_into(file, head.size() + attachment.offset, folder / attachment.name);
  }
  file.commit();
}

int unpack_contexts(const Program& program, const fs::path& folder) {
  const Manifest& manifest = program.manifest();
  for (const Attachment& attachment : manifest.attachments) {
    if (!attachment.name.starts_with("shard_") || attachment.name.find('/') != std::string::npos) {
      throw InputError("the program holds '{}', which is no context file", attachment.name);
    }
    write_file(folder / attachment.name, program.attachment(attachment.name));
  }
  const auto hash = manifest.provenance.find(hash_key);
  if (hash == manifest.provenance.end() || hash->second != hash_of_attachments(manifest, folder)) {
    throw InputError("the program's context binaries are missing or damaged; copy or export it again");
  }
  const Call call = calls_of(manifest.recipe).front();
  int shards = 1;
  while (fs::exists(folder / wrapper_name(shards + 1, call))) ++shards;
  return shards;
}

}  // namespace assay::qnn
