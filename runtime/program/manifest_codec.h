#pragma once

#include <string>
#include <string_view>

#include "assay/runtime/program/program.h"

// A manifest to and from the FlatBuffer of program.fbs, apart from any container.
namespace assay {

std::string encode_manifest(const Manifest& manifest, std::string_view tokenizer);

struct DecodedManifest {
  Manifest manifest;
  std::string_view tokenizer;  ///< Points into the encoded bytes.
};

/// Throws InputError unless the bytes are a well-formed manifest with a valid graph.
DecodedManifest decode_manifest(std::string_view bytes);

}  // namespace assay
