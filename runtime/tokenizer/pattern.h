#pragma once

#include <functional>
#include <memory>
#include <string_view>

struct pcre2_real_code_8;

namespace assay {

/// A regular expression that splits text as it would in `tokenizers` and `tiktoken`.
class Pattern {
 public:
  using Visitor = std::function<void(std::string_view part, bool matched)>;

  /// Throws InputError when the expression is malformed, or would mean something else to PCRE2.
  static Pattern regex(std::string_view expression);
  static Pattern literal(std::string_view text);

  /// Visits the matches and the gaps between them, in order. None is empty. The text must be UTF-8.
  void split(std::string_view text, const Visitor& visit) const;

 private:
  Pattern(std::string_view expression, unsigned options);

  std::shared_ptr<pcre2_real_code_8> code_;
  bool literal_;
};

}  // namespace assay
