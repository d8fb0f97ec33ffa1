#include "assay/harness/cli/progress_display.h"

#include <fmt/core.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>

#include "assay/runtime/platform/environment.h"

namespace assay {
namespace {

using namespace std::chrono_literals;

constexpr std::chrono::milliseconds bar_interval = 200ms;
constexpr std::chrono::milliseconds line_interval = 5s;
constexpr int bar_width = 24;

std::size_t columns_of(std::FILE* stream) {
  winsize size{};
  return ioctl(fileno(stream), TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

std::string time_left(double seconds) {
  if (seconds < 90) return fmt::format(", {:.0f} s left", std::ceil(seconds));
  return fmt::format(", {:.0f} min left", seconds / 60);
}

}  // namespace

bool can_redraw(std::FILE* stream) {
  return isatty(fileno(stream)) != 0 && environment("TERM") != "dumb" && environment("NO_COLOR").empty();
}

ProgressDisplay::ProgressDisplay(std::FILE* stream) : stream_(stream), terminal_(can_redraw(stream)) {}

void ProgressDisplay::update(std::string_view stage, double done, Clock::time_point now) {
  if (stage != stage_) {
    clear();
    stage_ = stage;
    first_done_ = done;
    started_ = last_shown_ = now;
  }
  if (done >= 1) return clear();
  if (now - last_shown_ < (terminal_ ? bar_interval : line_interval)) return;
  last_shown_ = now;

  std::string status = fmt::format("{:.0f}%", std::floor(100 * done));
  if (done > first_done_) {
    const double elapsed = std::chrono::duration<double>(now - started_).count();
    status += time_left(elapsed * (1 - done) / (done - first_done_));
  }
  if (terminal_) {
    draw_bar(done, status);
  } else {
    fmt::print(stream_, "{}: {}\n", stage_, status);
  }
}

Progress ProgressDisplay::callback() {
  return [this](std::string_view stage, double done) { update(stage, done); };
}

void ProgressDisplay::clear() {
  if (bar_shown_) std::fputs("\r\x1b[K", stream_);
  bar_shown_ = false;
}

void ProgressDisplay::draw_bar(double done, std::string_view status) {
  const std::string filled(std::clamp(static_cast<int>(done * bar_width), 0, bar_width), '#');
  const std::string line = fmt::format("[{:.<{}}] {}  {}", filled, bar_width, status, stage_);
  // A line that wraps could not be drawn over.
  fmt::print(stream_, "\r{}\x1b[K", line.substr(0, columns_of(stream_) - 1));
  bar_shown_ = true;
}

}  // namespace assay
