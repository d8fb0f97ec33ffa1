#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "assay/harness/models/hub.h"

namespace assay {

/// The text of WikiText-2 raw's "train" or "test" split, downloaded into Assay's cache if need be. Throws
/// InputError when the Hub refuses it or is not to be asked, and std::runtime_error when the network fails.
std::string fetch_wikitext(const Hub& hub, std::string_view split, const Progress& progress = {});

/// Cuts WikiText at its top-level headings, into the documents of lm-eval's task.
std::vector<std::string> wikitext_articles(std::string_view text);

/// Takes out the spaces that WikiText puts around punctuation, exactly as lm-eval's task does.
std::string detokenize_wikitext(std::string text);

}  // namespace assay
