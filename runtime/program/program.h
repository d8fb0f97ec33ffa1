#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "assay/runtime/platform/mapping.h"
#include "assay/runtime/program/graph.h"
#include "assay/runtime/program/recipe.h"
#include "assay/runtime/token.h"

namespace assay {

/// A file that a target's own runtime loads, kept among a program's weights.
struct Attachment {
  std::string name;
  std::uint64_t bytes = 0;
  std::uint64_t offset = 0;  ///< From the start of the program's weights.
};

/// Everything in a program but its weights and tokenizer.
struct Manifest {
  Recipe recipe;  ///< Resolved: max_context and max_seq_len are set.
  Graph graph;
  std::optional<Token> bos;
  std::vector<Token> eos;
  std::string metadata;  ///< The user's JSON object, or empty.
  Settings provenance;   ///< Where it came from: the model, and what it was calibrated on.
  std::vector<Attachment> attachments;
};

/// The weights of a graph, wherever they are kept.
class Weights {
 public:
  virtual ~Weights() = default;

  /// The tensor's bytes, valid as long as this object.
  virtual const std::byte* data(const Tensor& tensor) const = 0;

  /// Says that the caller has made its own copy, so the bytes need not stay resident. They stay readable.
  virtual void release(const Tensor& /*tensor*/) const {}
};

/// An exported program, verified and mapped.
class Program : public Weights {
 public:
  /// Throws InputError, naming the file and the cause, when it is damaged or not a program.
  explicit Program(const std::filesystem::path& path);

  const Manifest& manifest() const { return manifest_; }
  const Graph& graph() const { return manifest_.graph; }
  const Recipe& recipe() const { return manifest_.recipe; }
  std::uint64_t file_bytes() const { return file_.size(); }

  /// The tokenizer's file, for Tokenizer::parse, or empty when the program carries none.
  std::string_view tokenizer() const { return tokenizer_; }

  /// Throws InputError when the program has none of that name.
  std::string_view attachment(std::string_view name) const;

  /// Throws InputError when the tensor is not stored.
  const std::byte* data(const Tensor& tensor) const override;
  void release(const Tensor& tensor) const override;

 private:
  Mapping file_;
  Manifest manifest_;
  std::string_view tokenizer_;
  const std::byte* weights_ = nullptr;
};

/// Places the manifest's tensors and attachments, and returns the bytes that come before the weights in its
/// file.
std::string serialize_head(Manifest& manifest, std::string_view tokenizer);

}  // namespace assay
