#pragma once

#include <nlohmann/json_fwd.hpp>

#include <filesystem>
#include <initializer_list>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "assay/runtime/error.h"

namespace assay {

/// Throws InputError, naming `origin`, unless the text is a JSON object of bounded depth and size.
nlohmann::json parse_json_object(std::string_view text, std::string_view origin);

/// A model's JSON settings. "a.b" names member b of the object a, and null counts as absent. T is bool, int,
/// double or std::string; a value of another type is refused with the file's name and the key.
class ModelSettings {
 public:
  static ModelSettings read(const std::filesystem::path& path);
  ModelSettings(std::string_view text, std::string origin);

  const std::string& origin() const { return origin_; }
  bool has(std::string_view key) const { return lookup(key) != nullptr; }

  /// A setting that may be spelt in several ways. Spellings that disagree are refused.
  template <class T>
  std::optional<T> find(std::initializer_list<std::string_view> spellings) const;

  /// The same, for a setting that has no default.
  template <class T>
  T get(std::initializer_list<std::string_view> spellings) const {
    if (const std::optional<T> value = find<T>(spellings)) return *value;
    throw InputError("{}: \"{}\" is missing", origin_, *spellings.begin());
  }

  bool flag(std::string_view key) const { return find<bool>({key}).value_or(false); }

  /// A setting that is one value or a list of them.
  template <class T>
  std::vector<T> list(std::string_view key) const;

  /// Refuses a setting unless it is absent or is among `implemented`, a JSON array. Of a list, each item is.
  void require(std::string_view key, std::string_view implemented) const;

  /// Refuses the first top-level key that nobody has asked for, and that is not among `harmless`.
  void refuse_unknown(std::initializer_list<std::string_view> harmless) const;

 private:
  const nlohmann::json* lookup(std::string_view key) const;

  std::string origin_;
  std::shared_ptr<const nlohmann::json> root_;
  mutable std::set<std::string> asked_;
};

}  // namespace assay
