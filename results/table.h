#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace assay {

enum class Align { left, right };

struct Column {
  std::string title;
  Align align = Align::left;
};

/// Rows of plain text. Each rendering escapes them, so nothing in a cell becomes markup, a formula or a
/// terminal command.
class Table {
 public:
  explicit Table(std::vector<Column> columns);

  /// A short row is padded with empty cells.
  void add(std::vector<std::string> row);
  bool empty() const { return rows_.empty(); }

  std::string text() const;
  std::string markdown() const;
  std::string csv() const;

 private:
  std::vector<Column> columns_;
  std::vector<std::vector<std::string>> rows_;
};

/// One line of valid UTF-8 without control characters, safe to print on a terminal.
std::string printable(std::string_view text);

/// One line that GitHub's Markdown shows as it is.
std::string escape_markdown(std::string_view text);

/// A value for people, to three or four digits: "12.3 MiB", "1.50 s", "1597 tok/s", "98.2%", "0.0312".
std::string format_value(double value, std::string_view unit);

std::string format_bytes(std::uint64_t bytes);

/// The length of a unit of time; nothing for other units.
std::optional<double> nanoseconds_in(std::string_view unit);

/// A relative change: 0.052 is "+5.2%", and 11 is "12.0x".
std::string format_change(double change);

/// A relative change with its interval: "+5.2% [+4.1%, +6.3%]".
std::string format_change(double change, double low, double high);

/// The first ten characters of a commit or run id.
std::string short_id(std::string_view id);

}  // namespace assay
