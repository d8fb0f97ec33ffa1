#pragma once

#include <memory>
#include <span>
#include <vector>

#include "assay/runtime/backend.h"

namespace assay {

/// One sequence on a loaded program. It hides the program's KV mode and shapes: any number of tokens can be
/// fed at once, and they reach the engine in the calls that the program allows.
class Session {
 public:
  Session(std::shared_ptr<const Program> program, const Backend& backend, int threads);

  const Program& program() const { return *program_; }
  Engine& engine() { return *engine_; }
  int threads() const { return threads_; }
  int vocabulary() const { return program_->graph().vocabulary(); }
  int context() const { return program_->recipe().max_context; }
  int position() const { return static_cast<int>(tokens_.size()); }
  std::span<const Token> tokens() const { return tokens_; }

  /// Appends `tokens` and returns the logits that follow each of the last `logit_rows`, valid until the next
  /// call. Throws InputError, changing nothing, when an id is out of range or the context would overflow.
  Rows feed(std::span<const Token> tokens, int logit_rows = 1);

  /// Forgets the tokens from `position` on.
  void rewind(int position = 0);

 private:
  void feed_cached(int first, Rows logits);
  void feed_whole(Rows logits);
  Rows logit_buffer(int rows);

  std::shared_ptr<const Program> program_;
  std::unique_ptr<Engine> engine_;
  int threads_;
  std::vector<Token> tokens_;
  std::vector<float> logits_;
};

}  // namespace assay
