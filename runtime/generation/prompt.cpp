#include "assay/runtime/generation/prompt.h"

#include <fmt/format.h>

#include <algorithm>

#include "assay/runtime/error.h"

namespace assay {

Delimiters::Delimiters(const Manifest& manifest, const Tokenizer& tokenizer)
    : bos(manifest.bos), adds_bos(tokenizer.bos().has_value()), stop(manifest.eos) {
  if (adds_bos && bos != tokenizer.bos()) {
    const bool chosen_at_export = manifest.metadata.find("\"get_bos_id\"") != std::string::npos;
    if (!bos || !chosen_at_export) bos = tokenizer.bos();
    if (manifest.bos) {
      conflicts.push_back(fmt::format("the program's BOS is {} and the tokenizer's is {}; using {}",
                                      *manifest.bos, *tokenizer.bos(), *bos));
    }
  }
  const std::vector<Token> ends = tokenizer.eos();
  if (!stop.empty() && !ends.empty() && std::ranges::find_first_of(stop, ends) == stop.end()) {
    conflicts.push_back(
        fmt::format("the program stops at id {} and the tokenizer at {}; stopping at any of them",
                    fmt::join(stop, ", "), fmt::join(ends, ", ")));
  }
  for (const Token id : ends) {
    if (std::ranges::find(stop, id) == stop.end()) stop.push_back(id);
  }
}

std::vector<Token> encode_prompt(const Tokenizer& tokenizer, const Delimiters& delimiters,
                                 std::string_view text, const Framing& framing) {
  std::vector<Token> ids = tokenizer.encode(text);
  const bool spells_bos = !ids.empty() && ids.front() == delimiters.bos;
  const int bos_count =
      framing.bos_count.value_or(framing.first_turn && delimiters.adds_bos && !spells_bos ? 1 : 0);
  if (bos_count > 0) {
    if (!delimiters.bos) throw InputError("neither the program nor the tokenizer has a BOS to add");
    ids.insert(ids.begin(), bos_count, *delimiters.bos);
  }
  if (framing.eos_count > 0) {
    if (delimiters.stop.empty()) throw InputError("neither the program nor the tokenizer has an EOS to add");
    ids.insert(ids.end(), framing.eos_count, delimiters.stop.front());
  }
  return ids;
}

}  // namespace assay
