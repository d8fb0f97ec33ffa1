#include "assay/runtime/session.h"

#include <algorithm>

#include "assay/runtime/calls.h"
#include "assay/runtime/error.h"

namespace assay {

Session::Session(std::shared_ptr<const Program> program, const Backend& backend, int threads)
    : program_(std::move(program)), engine_(backend.load(*program_, threads)), threads_(threads) {
  tokens_.reserve(context());
}

Rows Session::feed(std::span<const Token> tokens, int logit_rows) {
  if (tokens.size() > static_cast<std::size_t>(context() - position())) {
    throw InputError(
        "{} tokens do not fit the program's context of {}; export it with a larger --max_context_length",
        position() + tokens.size(), context());
  }
  if (logit_rows < 0 || logit_rows > static_cast<int>(tokens.size())) {
    throw InputError("cannot give {} rows of logits for {} tokens", logit_rows, tokens.size());
  }
  for (const Token token : tokens) {
    if (token < 0 || token >= vocabulary()) {
      throw InputError("token id {} is outside the program's vocabulary of {}", token, vocabulary());
    }
  }

  const int first = position();
  tokens_.insert(tokens_.end(), tokens.begin(), tokens.end());
  const Recipe& recipe = program_->recipe();
  const bool padded = recipe.kv == KvMode::off && !recipe.dynamic_shapes;
  const Rows logits = logit_buffer(logit_rows + (padded ? context() - position() : 0));
  if (recipe.kv != KvMode::off) {
    feed_cached(first, logits);
  } else if (logit_rows > 0) {
    feed_whole(logits);
  }
  return logits.slice(0, logit_rows);
}

void Session::feed_cached(int first, Rows logits) {
  for_each_call(position() - first, program_->recipe().max_seq_len, logits,
                [&](int start, int count, Rows wanted) {
                  engine_->forward(std::span(tokens_).subspan(first + start, count), first + start, wanted);
                });
}

void Session::feed_whole(Rows logits) {
  // Attention is causal, so the padding that a static shape needs cannot change the rows before it.
  const int length = position();
  if (!program_->recipe().dynamic_shapes) tokens_.resize(context());
  engine_->forward(tokens_, 0, logits);
  tokens_.resize(length);
}

void Session::rewind(int position) {
  if (position < 0 || position > this->position()) {
    throw InputError("cannot rewind to position {} from {}", position, this->position());
  }
  tokens_.resize(position);
}

Rows Session::logit_buffer(int rows) {
  logits_.resize(std::max(logits_.size(), static_cast<std::size_t>(rows) * vocabulary()));
  return {logits_.data(), rows, vocabulary()};
}

}  // namespace assay
