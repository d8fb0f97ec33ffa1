#pragma once

#include <chrono>
#include <cstdio>
#include <string>
#include <string_view>

#include "assay/runtime/progress.h"

namespace assay {

/// Whether a line can be drawn over: it is a terminal that is not dumb, and NO_COLOR is not set. Assay prints
/// no colour, and otherwise no escape sequence at all.
bool can_redraw(std::FILE* stream);

/// Shows how far a long job has come: on a terminal as a bar with the time left, elsewhere as a plain line
/// now and then. A stage that ends quickly shows nothing.
class ProgressDisplay {
 public:
  using Clock = std::chrono::steady_clock;

  explicit ProgressDisplay(std::FILE* stream = stderr);
  ProgressDisplay(const ProgressDisplay&) = delete;
  ProgressDisplay& operator=(const ProgressDisplay&) = delete;
  ~ProgressDisplay() { clear(); }

  /// `done` runs from 0 to 1. Cheap enough to call for every step.
  void update(std::string_view stage, double done, Clock::time_point now = Clock::now());

  /// Calls update(), so it must not outlive this object.
  Progress callback();

  /// Takes the bar away, so that something else can be printed.
  void clear();

 private:
  void draw_bar(double done, std::string_view status);

  std::FILE* stream_;
  bool terminal_;
  bool bar_shown_ = false;
  std::string stage_;
  double first_done_ = 0;  ///< Above 0 for resumed work, which says nothing about the pace.
  Clock::time_point started_;
  Clock::time_point last_shown_;
};

}  // namespace assay
