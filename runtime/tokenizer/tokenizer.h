#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "assay/runtime/token.h"

namespace assay {

/// Turns text into the ids that a model's own library gives. Safe to use from several threads.
class Tokenizer {
 public:
  /// Reads a SentencePiece model, a tiktoken file, a tokenizer.json or a tokenizer.bin, told apart by their
  /// content. Throws InputError, naming `origin`, when it is damaged or has an option that we lack.
  static std::unique_ptr<Tokenizer> parse(std::string_view bytes, std::string_view origin);

  /// The same from a file, or from the tokenizer in a model's folder.
  static std::unique_ptr<Tokenizer> load(const std::filesystem::path& path);

  /// `path` itself if it is a file, else the tokenizer's file in that folder, if any.
  static std::optional<std::filesystem::path> locate(const std::filesystem::path& path);

  virtual ~Tokenizer() = default;

  /// Adds no BOS. Special markers in the text are recognized. Throws InputError unless the text is UTF-8.
  std::vector<Token> encode(std::string_view text) const;

  /// The bytes that a token stands for, which may be part of a character; TextStream makes text of them.
  /// Empty for a special marker, and for an id past the tokenizer's, as in a padded embedding table.
  virtual std::string piece(Token token) const = 0;

  /// Whether encoding puts a space before the text, which decoding must drop.
  virtual bool adds_leading_space() const = 0;

  /// One more than the highest id.
  virtual int size() const = 0;

  /// The id that this tokenizer puts before a text, if it does.
  virtual std::optional<Token> bos() const = 0;

  /// The ids that the tokenizer's own file marks as ending a text.
  virtual std::vector<Token> eos() const = 0;

 private:
  virtual std::vector<Token> encode_valid(std::string_view text) const = 0;
};

}  // namespace assay
