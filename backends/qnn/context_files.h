#pragma once

#include <filesystem>
#include <string>

#include "assay/backends/qnn/call.h"
#include "assay/backends/qnn/htp.h"
#include "assay/runtime/program/program.h"

// The compiler's files, as a program's attachments: for each shard, a wrapper for each call, and their
// context binaries.
namespace assay::qnn {

/// Shards are counted from 1.
std::string wrapper_name(int shard, const Call& call);

/// How a call's graph stands to the other graph of its shard.
Sharing sharing_of(const Recipe& recipe, const Call& call);

/// Writes `program` with every file of `folder` attached, and without the tensors that only the NPU reads.
void write_with_contexts(const Program& program, const std::filesystem::path& folder,
                         const std::filesystem::path& output);

/// Puts a program's attachments in `folder`, since the plugin loads only files. Returns the number of shards.
/// Throws InputError when they are missing or damaged: they are code, which would crash or run amiss.
int unpack_contexts(const Program& program, const std::filesystem::path& folder);

}  // namespace assay::qnn
