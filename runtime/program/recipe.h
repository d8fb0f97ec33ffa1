#pragma once

#include <map>
#include <string>
#include <string_view>

#include "assay/runtime/dtype.h"
#include "assay/runtime/program/scheme.h"

namespace assay {

enum class KvMode : std::uint8_t {
  off,         ///< No state: every call runs the whole sequence again.
  cache,       ///< Keys and values kept in the recipe's dtype.
  int8,        ///< Kept as int8, with a scale for each token and head.
  int8_static  ///< Kept as int8, with a calibrated scale for each channel.
};

/// Named values as they travel between a matrix, a worker, a program and the database.
using Settings = std::map<std::string, std::string>;

/// Everything that decides what an export writes, apart from the model and the calibration text.
struct Recipe {
  std::string backend = "portable";
  std::string qmode = "none";  ///< See parse_qmode().
  int group_size = 32;         ///< 32, 64, 128, 256, or 0 for one group a row.
  int embedding_bits = 0;      ///< 2 to 8, or 0 when not asked for.
  int embedding_group = 0;
  KvMode kv = KvMode::cache;
  bool dynamic_shapes = true;
  DType dtype = DType::fp32;
  std::string algorithm = "search";  ///< How weights are rounded: search, hqq, rtn or gptq.
  int max_context = 0;               ///< Tokens that a session can hold; 0 lets export choose.
  int max_seq_len = 0;               ///< Tokens in one call; 0 lets export choose.
  bool hybrid =
      false;         ///< With a cache, where shapes are static: a graph for prompts beside the one for steps.
  Settings options;  ///< Those of recipe_options() that were given.

  /// Keys, each optional: backend, qmode, group_size (a number, or "row"), embedding ("none" or
  /// "BITS,GROUP"), kv (off, kv, kv8, kv8static; hybrid; prefill, which is off with static shapes), shapes
  /// (dynamic, static), dtype, algorithm, max_context, max_seq_len, and those of recipe_options(). Throws
  /// InputError on any other key, and on a value that is not allowed.
  static Recipe parse(const Settings& settings);

  /// Whether parse() takes this key.
  static bool knows(std::string_view key);

  /// The inverse of parse(). Settings that mean nothing to this recipe are left out.
  Settings settings() const;

  /// How the qmode stores the weights of linear layers.
  Scheme linear_scheme() const;

  /// 8 or 16 when the qmode rounds activations to calibrated ranges, else 0.
  int static_bits() const;

  /// The value of one of recipe_options(), or its default.
  std::string option(const std::string& key) const;

  /// Whether it cannot be exported without running the model on some text.
  bool needs_calibration() const;

  bool operator==(const Recipe&) const = default;
};

std::string_view name_of(KvMode mode);

}  // namespace assay
