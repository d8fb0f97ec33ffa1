#pragma once

#include <span>

#include "assay/harness/cli/stack/documents.h"
#include "assay/runtime/generation/prompt.h"
#include "assay/runtime/session.h"

// The figures of EleutherAI's lm-eval, by its definitions.
namespace assay {

struct DocumentScores {
  double loss = 0;  ///< Summed over every token, in nats.
  std::size_t tokens = 0;
  std::size_t words = 0;  ///< Like the bytes, of the text before any rewriting.
  std::size_t bytes = 0;

  double word_perplexity() const;
  double byte_perplexity() const;
  double bits_per_byte() const;
};

struct ChoiceScores {
  double accuracy = 0;
  double normalized_accuracy = 0;  ///< With each log-likelihood divided by its choice's characters.
};

/// Scores text on a program. Throws std::runtime_error when its logits are not finite.
class TaskScorer {
 public:
  /// The session and the tokenizer must outlive this.
  TaskScorer(Session& session, const Tokenizer& tokenizer, Progress progress);

  /// Every token is predicted once, in calls of `window` tokens. A document follows one BOS, and its last
  /// call reaches back to be as long as the others.
  DocumentScores score_documents(std::span<const Document> documents, int window);

  /// The likeliest choice after the question and a space is the model's answer. Throws InputError when a
  /// question does not fit the context.
  ChoiceScores score_questions(std::span<const ChoiceQuestion> questions);

 private:
  Token opening() const;
  std::vector<double> choice_losses(const ChoiceQuestion& question);
  double loss_of_last(std::span<const Token> tokens, std::size_t scored);

  Session& session_;
  const Tokenizer& tokenizer_;
  Delimiters delimiters_;
  Progress progress_;
};

}  // namespace assay
