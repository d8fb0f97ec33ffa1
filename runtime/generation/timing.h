#pragma once

#include <functional>
#include <span>

#include "assay/runtime/session.h"

// The two phases of generation, timed on fixed ids so that every run does the same work.
namespace assay {

/// Seconds to append the tokens at once, with the last one's logits.
double time_prefill(Session& session, std::span<const Token> tokens);

/// Seconds to append the tokens one at a time, with each one's logits.
double time_decode(Session& session, std::span<const Token> tokens);

/// Where the session's engine spends its time during `work`.
Profile profile_of(Session& session, const std::function<void()>& work);

}  // namespace assay
