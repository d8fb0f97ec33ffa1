#pragma once

#include <string>
#include <string_view>

#include "assay/results/history/history.h"

namespace assay {

/// The dashboard of a part of history: one HTML page that loads nothing else.
std::string report_html(const Store& store, const HistoryFilter& filter);

/// What a commit's id is appended to for its page on the web, given an https or ssh remote. Else empty.
std::string commit_link_prefix(std::string_view repository);

}  // namespace assay
