#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace assay {

/// The candidate that `word` most likely misspells, if any is near enough to be worth suggesting.
std::optional<std::string> nearest(std::string_view word, std::span<const std::string> candidates);

/// "; did you mean X?" to end a message with, or "" when nothing is near.
std::string did_you_mean(std::string_view word, std::span<const std::string> candidates);

}  // namespace assay
