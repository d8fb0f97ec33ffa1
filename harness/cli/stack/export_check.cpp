#include "assay/harness/cli/stack/export_check.h"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <algorithm>

#include "assay/harness/cli/stack/arguments.h"
#include "assay/harness/installation.h"
#include "assay/results/table.h"
#include "assay/runtime/platform/file.h"

namespace assay {
namespace {

/// Two texts that share a run this long share more than a chat template or a stock phrase.
constexpr std::size_t shared_passage = 32;

constexpr std::size_t culprits_shown = 3;

bool was_calibrated_on(std::span<const Token> tokens, const Calibration& calibration) {
  for (; tokens.size() >= shared_passage; tokens = tokens.subspan(shared_passage)) {
    const auto holds_it = [&](const std::vector<Token>& sequence) {
      return !std::ranges::search(sequence, tokens.first(shared_passage)).empty();
    };
    if (std::ranges::any_of(calibration.sequences, holds_it)) return true;
  }
  return false;
}

std::vector<Token> start_of(const char* bundled_text, const Tokenizer& tokenizer, std::size_t count) {
  std::vector<Token> tokens = tokenizer.encode(read_text(data_folder() / "bundled" / bundled_text));
  if (const std::optional<Token> bos = tokenizer.bos()) tokens.insert(tokens.begin(), *bos);
  tokens.resize(std::min(count, tokens.size()));
  return tokens;
}

std::span<const Culprit> worst_of(const std::vector<Culprit>& culprits) {
  return std::span(culprits).first(std::min(culprits.size(), culprits_shown));
}

std::string format_culprits(const std::vector<Culprit>& culprits, const char* sign) {
  std::vector<std::string> parts;
  for (const auto& [name, figure] : worst_of(culprits))
    parts.push_back(fmt::format("{} ({}{:.3g}%)", name, figure >= 0 ? sign : "", 100 * figure));
  return fmt::to_string(fmt::join(parts, ", "));
}

Json culprits_json(const std::vector<Culprit>& culprits, const char* key) {
  Json list = Json::array();
  for (const auto& [name, figure] : worst_of(culprits)) list.push_back({{"name", name}, {key, figure}});
  return list;
}

}  // namespace

std::vector<Token> held_out_tokens(const Tokenizer& tokenizer, const Calibration& calibration, int count) {
  for (const char* text : {"evaluation.txt", "calibration.txt"}) {
    std::vector<Token> tokens = start_of(text, tokenizer, count);
    if (!was_calibrated_on(tokens, calibration)) return tokens;
  }
  note("both bundled texts were calibrated on, so the check flatters the program");
  return start_of("evaluation.txt", tokenizer, count);
}

void print_check(const CheckReport& report) {
  print_field("Checked on", fmt::format("{} held-out tokens", report.tokens));
  print_field("KL divergence", format_value(report.kl, "nats"));
  print_field("Top-1 agreement", format_value(report.top1, "ratio"));
  if (report.clipped)
    print_field("Clipped", fmt::format("{:.2g}% of static activations", 100 * *report.clipped));
  if (!report.most_clipped.empty()) print_field("Most clipped", format_culprits(report.most_clipped, ""));
  print_field("Most error added", format_culprits(report.worst_blocks, "+"));
}

Json check_json(const CheckReport& report) {
  return {{"tokens", report.tokens},
          {"kl", report.kl},
          {"top1", report.top1},
          {"clipped", report.clipped ? Json(*report.clipped) : Json()},
          {"most_clipped", culprits_json(report.most_clipped, "share")},
          {"worst_layers", culprits_json(report.worst_blocks, "added_error")}};
}

}  // namespace assay
