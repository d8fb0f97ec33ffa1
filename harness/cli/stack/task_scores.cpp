#include "assay/harness/cli/stack/task_scores.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "assay/harness/cli/stack/arguments.h"
#include "assay/harness/cli/stack/evaluation.h"
#include "assay/runtime/error.h"
#include "assay/runtime/tokenizer/pattern.h"
#include "assay/runtime/tokenizer/unicode.h"

namespace assay {
namespace {

/// The parts that white space cuts a text into, with the empty ones at its ends.
std::size_t count_words(std::string_view text) {
  static const Pattern space = Pattern::regex("[\\s\x1c-\x1f]+");
  std::size_t words = 1;
  space.split(text, [&](std::string_view, bool matched) { words += matched ? 1 : 0; });
  return words;
}

double count_characters(std::string_view text) {
  std::size_t count = 0;
  for (std::size_t at = 0; at < text.size(); at += character_size(text[at])) ++count;
  return static_cast<double>(count);
}

const std::string& counted_text(const Document& document) {
  return document.original.empty() ? document.text : document.original;
}

bool least_is(const std::vector<double>& losses, std::size_t index) {
  return std::ranges::min_element(losses) == losses.begin() + static_cast<std::ptrdiff_t>(index);
}

}  // namespace

double DocumentScores::word_perplexity() const { return std::exp(loss / static_cast<double>(words)); }
double DocumentScores::byte_perplexity() const { return std::exp(loss / static_cast<double>(bytes)); }
double DocumentScores::bits_per_byte() const { return loss / static_cast<double>(bytes) / std::numbers::ln2; }

TaskScorer::TaskScorer(Session& session, const Tokenizer& tokenizer, Progress progress)
    : session_(session),
      tokenizer_(tokenizer),
      delimiters_(session.program().manifest(), tokenizer),
      progress_(std::move(progress)) {}

DocumentScores TaskScorer::score_documents(std::span<const Document> documents, int window) {
  double all_bytes = 0;
  for (const Document& document : documents) all_bytes += static_cast<double>(counted_text(document).size());

  DocumentScores scores;
  for (const Document& document : documents) {
    std::vector<Token> tokens = tokenizer_.encode(document.text);
    tokens.insert(tokens.begin(), opening());
    const std::size_t bytes = counted_text(document).size();
    for (std::size_t first = 1, end = 0; first < tokens.size(); first = end) {
      end = std::min(first + window, tokens.size());
      scores.loss += loss_of_last(std::span(tokens).first(end).last(std::min<std::size_t>(window + 1, end)),
                                  end - first);
      const std::size_t bytes_done = scores.bytes + bytes * end / tokens.size();
      if (progress_) progress_("scoring", static_cast<double>(bytes_done) / all_bytes);
    }
    scores.tokens += tokens.size() - 1;
    scores.words += count_words(counted_text(document));
    scores.bytes += bytes;
  }
  return scores;
}

ChoiceScores TaskScorer::score_questions(std::span<const ChoiceQuestion> questions) {
  const auto count = static_cast<double>(questions.size());
  int done = 0;
  int right = 0;
  int right_normalized = 0;
  for (const ChoiceQuestion& question : questions) {
    std::vector<double> losses = choice_losses(question);
    right += least_is(losses, question.answer) ? 1 : 0;
    for (std::size_t i = 0; i < losses.size(); ++i) losses[i] /= count_characters(question.choices[i]);
    right_normalized += least_is(losses, question.answer) ? 1 : 0;
    if (progress_) progress_("scoring", ++done / count);
  }
  return {right / count, right_normalized / count};
}

Token TaskScorer::opening() const {
  if (delimiters_.bos) return *delimiters_.bos;
  if (!delimiters_.stop.empty()) return delimiters_.stop.front();
  throw InputError(
      "the program has neither a BOS nor a stop id to predict a first token from; give one with export's "
      "--metadata");
}

std::vector<double> TaskScorer::choice_losses(const ChoiceQuestion& question) {
  // A token may span the join, so a choice is what the whole has beyond the question's length.
  std::vector<Token> asked = encode_prompt(tokenizer_, delimiters_, without_trailing_space(question.text));
  const std::size_t known = asked.size();
  if (asked.empty()) asked.push_back(opening());

  std::vector<double> losses;
  for (const std::string& choice : question.choices) {
    const std::vector<Token> whole = encode_prompt(tokenizer_, delimiters_, question.text + " " + choice);
    if (whole.size() <= known)
      throw InputError("{}: the choice \"{}\" adds no token", question.origin, choice);
    std::vector<Token> tokens = asked;
    tokens.insert(tokens.end(), whole.begin() + static_cast<std::ptrdiff_t>(known), whole.end());
    require_context(session_, tokens.size() - 1, question.origin);
    losses.push_back(loss_of_last(tokens, whole.size() - known));
  }
  return losses;
}

/// Whatever the session holds of the tokens before those is not run again.
double TaskScorer::loss_of_last(std::span<const Token> tokens, std::size_t scored) {
  if (const Token id = std::ranges::max(tokens); id >= session_.vocabulary())
    throw InputError("token id {} is outside the program's vocabulary of {}", id, session_.vocabulary());
  const std::span<const Token> context = tokens.first(tokens.size() - scored - 1);
  session_.rewind(static_cast<int>(std::ranges::mismatch(context, session_.tokens()).in1 - context.begin()));
  session_.feed(context.subspan(session_.position()), 0);

  const std::size_t fed = tokens.size() - 1;
  double loss = 0;
  for (std::size_t at = context.size(); at < fed; at += rows_per_call) {
    const int count = std::min(rows_per_call, static_cast<int>(fed - at));
    const Rows logits = session_.feed(tokens.subspan(at, count), count);
    for (int row = 0; row < count; ++row) loss += loss_of(logits[row], tokens[at + row + 1]);
  }
  if (!std::isfinite(loss)) throw std::runtime_error("the program gave logits that are not finite");
  return loss;
}

}  // namespace assay
