// One libFuzzer program for every parser that Assay wrote. $ASSAY_PARSER chooses it, and fuzz.py runs them.
// A parser may refuse its input. Any other exception, and any sanitizer's report, is a fault.
#include <zip.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <map>

#include "assay/backends/backends.h"
#include "assay/exporters/checkpoint/checkpoint.h"
#include "assay/exporters/checkpoint/hugging_face.h"
#include "assay/exporters/checkpoint/pickle.h"
#include "assay/exporters/checkpoint/weight_files.h"
#include "assay/harness/protocol/messages.h"
#include "assay/results/interchange/formats.h"
#include "assay/results/interchange/import.h"
#include "assay/runtime/program/container.h"
#include "assay/runtime/program/manifest_codec.h"
#include "assay/runtime/tokenizer/tokenizer.h"

namespace assay {
namespace {

namespace fs = std::filesystem;

/// In the working folder, which is the fuzzer's own.
fs::path saved(const char* name, std::string_view bytes) {
  std::ofstream(name, std::ios::binary) << bytes;
  return name;
}

void read_weights(const fs::path& file) {
  const StoredModel model = read_weight_files({file});
  for (const auto& [name, parts] : model.tensors) {
    for (const StoredTensor& tensor : parts) {
      if (tensor.rows() == 0 || tensor.columns() == 0 || tensor.columns() > 4096) continue;
      std::vector<float> row(tensor.columns());
      tensor.read(tensor.rows() - 1, row);
    }
  }
}

void read_safetensors(std::string_view bytes) { read_weights(saved("model.safetensors", bytes)); }

/// An archive's checksums would stop every change short of the pickle, so it is put into a sound one.
void read_pickle(std::string_view bytes) {
  const Pickle alone(bytes, "pickle");
  static const std::string storage(256, '\0');
  zip_t* archive = zip_open("model.pth", ZIP_CREATE | ZIP_TRUNCATE, nullptr);
  for (const auto& [name, content] : {std::pair<const char*, std::string_view>{"m/data.pkl", bytes},
                                      {"m/data/0", storage},
                                      {"m/data/1", storage}}) {
    zip_source_t* source = zip_source_buffer(archive, content.data(), content.size(), 0);
    zip_set_file_compression(archive, zip_file_add(archive, name, source, 0), ZIP_CM_STORE, 0);
  }
  zip_close(archive);
  read_weights("model.pth");
}

void read_settings(std::string_view bytes) {
  if (bytes.find("model_type") != std::string_view::npos) {
    read_hugging_face_config(fs::absolute(saved("config.json", bytes)).parent_path());
  } else {
    Checkpoint::open("meta.pth", saved("params.json", bytes));
  }
}

/// The input is a whole file, or else a manifest, which is given a fitting header and weights.
void run_program(std::string_view bytes) {
  constexpr std::uint64_t weight_bytes = 1 << 16;
  std::string file(bytes);
  if (bytes.find("ASSAYPRG") == std::string_view::npos) {
    file = encode_head(decode_manifest(file).manifest, "", weight_bytes);
    file.resize(file.size() + weight_bytes, '\x3c');  // A small positive number in every float type.
  }
  const auto program = std::make_shared<const Program>(saved("program", file));
  const Recipe& recipe = program->recipe();
  const std::vector<Tensor>& tensors = program->graph().tensors;
  if (recipe.max_context > 64 || std::ranges::max(tensors, {}, &Tensor::elements).elements() > weight_bytes)
    return;
  const bool on_cpu = recipe.backend == "native" || recipe.backend == "xnnpack";
  Session session(program, find_backend(on_cpu ? recipe.backend : "portable"), 1);
  session.feed(std::array{0, 1, 2});
  session.feed(std::array{3});
}

void run_tokenizer(std::string_view bytes) {
  const std::unique_ptr<Tokenizer> tokenizer = Tokenizer::parse(bytes, "tokenizer");
  for (const Token token : tokenizer->encode("The caf\u00e9's  cat<s>sat\n\n12345 \U0001F600 <|end|>ab")) {
    if (token < 0 || token >= tokenizer->size()) std::abort();
    tokenizer->piece(token);
  }
  for (Token token = 0; token < std::min(tokenizer->size(), 300); ++token) tokenizer->piece(token);
}

void read_message(std::string_view line) {
  if (line.find("\"request\"") != std::string_view::npos) {
    Recipe::parse(decode_request(encode(decode_request(line))).settings);
  } else {
    decode_reply(encode(decode_reply(line)));
  }
}

void import_results(std::string_view text) {
  for (const auto& [run, cells] : read_import(text, {.name = "fuzz", .time = 1, .commit = "abc"})) {
    for (const char* format : {"table", "json", "csv", "gbench"}) format_run(format, run, cells);
  }
}

using Parser = void (*)(std::string_view bytes);

Parser chosen_parser() {
  const std::map<std::string, Parser> parsers{{"safetensors", read_safetensors}, {"pickle", read_pickle},
                                              {"settings", read_settings},       {"program", run_program},
                                              {"tokenizer", run_tokenizer},      {"worker", read_message},
                                              {"import", import_results}};
  const char* name = std::getenv("ASSAY_PARSER");
  return parsers.at(name != nullptr ? name : "");
}

}  // namespace
}  // namespace assay

extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  static const assay::Parser parser = assay::chosen_parser();
  try {
    parser({data, size});
  } catch (const std::invalid_argument&) {
    return 0;
  } catch (const assay::ProtocolError&) {
    return 0;
  }
  return 0;
}
