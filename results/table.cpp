#include "assay/results/table.h"

#include <fmt/format.h>
#include <unicode/uchar.h>
#include <unicode/utf8.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>
#include <cmath>
#include <span>

namespace assay {
namespace {

/// Calls `visit(code point, its bytes)`; the code point is negative for bytes that are not UTF-8.
template <class Visit>
void for_each_character(std::string_view text, Visit visit) {
  for (std::size_t next = 0; next < text.size();) {
    const std::size_t start = next;
    UChar32 character = 0;
    // NOLINTNEXTLINE(bugprone-inc-dec-in-conditions): inside ICU's macro.
    U8_NEXT(text.data(), next, text.size(), character);
    visit(character, text.substr(start, next - start));
  }
}

std::size_t terminal_width(std::string_view text) {
  std::size_t width = 0;
  for_each_character(text, [&](UChar32 character, std::string_view) {
    if (u_charType(character) == U_NON_SPACING_MARK) return;
    const int kind = u_getIntPropertyValue(character, UCHAR_EAST_ASIAN_WIDTH);
    width += kind == U_EA_WIDE || kind == U_EA_FULLWIDTH ? 2 : 1;
  });
  return width;
}

bool is_number(std::string_view text) {
  double value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  return error == std::errc() && end == text.end() && std::isfinite(value);
}

std::string escape_csv(std::string_view raw) {
  std::string text = printable(raw);
  // A spreadsheet would run these as formulas; after an apostrophe they are text.
  const std::size_t first = text.find_first_not_of(' ');
  if (first != std::string::npos && first == text.find_first_of("=+-@") && !is_number(text))
    text.insert(text.begin(), '\'');
  if (text.find_first_of("\",;") == std::string::npos) return text;
  std::string quoted = "\"";
  for (const char c : text) quoted.append(c == '"' ? 2 : 1, c);
  return quoted + '"';
}

/// Whether the character at `i` could begin or end Markdown syntax, a bare link included.
bool is_markup(std::string_view text, std::size_t i) {
  const auto in_word = [&](std::size_t at) {
    return at < text.size() && std::isalnum(static_cast<unsigned char>(text[at])) != 0;
  };
  switch (text[i]) {
    case '_':
      return !in_word(i - 1) || !in_word(i + 1);
    case ':':
      return text.substr(i).starts_with("://");
    case '.':
      return text.substr(0, i).ends_with("www");
    case '-':
    case '+':
      return i == 0 && !in_word(1);
    default:
      return std::string_view("\\`*[]<>|&~$#@").find(text[i]) != std::string_view::npos;
  }
}

using Row = std::vector<std::string>;

/// The titles, then the rows, escaped.
std::vector<Row> escaped(const std::vector<Column>& columns, const std::vector<Row>& rows,
                         std::string (*escape)(std::string_view)) {
  std::vector<Row> lines(1);
  for (const Column& column : columns) lines[0].push_back(column.title);
  lines.insert(lines.end(), rows.begin(), rows.end());
  for (Row& line : lines) {
    for (std::string& cell : line) cell = escape(cell);
  }
  return lines;
}

void pad(std::vector<Row>& lines, const std::vector<Column>& columns) {
  // One long message should not indent every other row by its length.
  constexpr std::size_t widest_padded = 120;
  for (std::size_t c = 0; c < columns.size(); ++c) {
    std::size_t width = 0;
    for (const Row& line : lines) width = std::max(width, std::min(terminal_width(line[c]), widest_padded));
    for (Row& line : lines) {
      const std::size_t missing = width - std::min(width, terminal_width(line[c]));
      line[c].insert(columns[c].align == Align::left ? line[c].size() : 0, missing, ' ');
    }
  }
}

std::string three_digits(double value) {
  const double size = std::abs(value);
  if (size >= 1e15 || size < 1) return fmt::format("{:.3g}", value);
  return fmt::format("{:.{}f}", value, size >= 99.95 ? 0 : size >= 9.995 ? 1 : 2);
}

struct Scale {
  std::string_view unit;
  double size;
};

constexpr std::array<Scale, 5> byte_scales{
    {{"B", 1}, {"KiB", 0x1p10}, {"MiB", 0x1p20}, {"GiB", 0x1p30}, {"TiB", 0x1p40}}};
constexpr std::array<Scale, 4> time_scales{{{"ns", 1}, {"us", 1e3}, {"ms", 1e6}, {"s", 1e9}}};

/// In the largest unit that leaves at least 1.
std::string scaled(double value, const Scale& given, std::span<const Scale> scales) {
  const double amount = value * given.size;
  Scale chosen = value == 0 ? given : scales.front();
  for (const Scale& scale : scales) {
    if (std::abs(amount) >= scale.size) chosen = scale;
  }
  if (chosen.unit == "B") return fmt::format("{:.0f} B", amount);
  return fmt::format("{} {}", three_digits(amount / chosen.size), chosen.unit);
}

}  // namespace

Table::Table(std::vector<Column> columns) : columns_(std::move(columns)) {}

void Table::add(std::vector<std::string> row) {
  if (row.size() > columns_.size()) throw std::logic_error("a row is wider than its table");
  row.resize(columns_.size());
  rows_.push_back(std::move(row));
}

std::string Table::text() const {
  std::vector<Row> lines = escaped(columns_, rows_, printable);
  pad(lines, columns_);
  std::string text;
  for (const Row& line : lines) {
    text += fmt::format("{}", fmt::join(line, "  "));
    text.erase(text.find_last_not_of(' ') + 1);
    text += '\n';
  }
  return text;
}

std::string Table::markdown() const {
  std::vector<Row> lines = escaped(columns_, rows_, escape_markdown);
  Row rule;
  for (const Column& column : columns_) rule.emplace_back(column.align == Align::left ? "---" : "---:");
  lines.insert(lines.begin() + 1, rule);
  std::string text;
  for (const Row& line : lines) text += fmt::format("| {} |\n", fmt::join(line, " | "));
  return text;
}

std::string Table::csv() const {
  std::string text;
  for (const Row& line : escaped(columns_, rows_, escape_csv))
    text += fmt::format("{}\n", fmt::join(line, ","));
  return text;
}

std::string printable(std::string_view text) {
  std::string line;
  for_each_character(text, [&](UChar32 character, std::string_view bytes) {
    if (character < 0) {
      line += "\uFFFD";
    } else if ((U_GET_GC_MASK(character) & (U_GC_CC_MASK | U_GC_ZL_MASK | U_GC_ZP_MASK)) != 0 ||
               u_hasBinaryProperty(character, UCHAR_BIDI_CONTROL) != 0) {
      line += ' ';
    } else {
      line += bytes;
    }
  });
  return line;
}

std::string escape_markdown(std::string_view text) {
  const std::string line = printable(text);
  std::string markdown;
  for (std::size_t i = 0; i < line.size(); ++i) {
    if (is_markup(line, i)) markdown += '\\';
    markdown += line[i];
  }
  return markdown;
}

std::string format_value(double value, std::string_view unit) {
  if (std::isnan(value)) return "NaN";
  if (std::isinf(value)) return fmt::format("{}", value);
  if (unit == "ratio") return fmt::format("{:.1f}%", 100 * value);
  for (const auto scales : {std::span<const Scale>(byte_scales), std::span<const Scale>(time_scales)}) {
    const auto given = std::ranges::find(scales, unit, &Scale::unit);
    if (given != scales.end()) return scaled(value, *given, scales);
  }
  if (!unit.empty()) return fmt::format("{} {}", three_digits(value), unit);
  // Perplexity has no unit, and moves in its fourth digit.
  return std::abs(value) >= 1000 ? three_digits(value) : fmt::format("{:.4g}", value);
}

std::string format_bytes(std::uint64_t bytes) { return format_value(static_cast<double>(bytes), "B"); }

std::optional<double> nanoseconds_in(std::string_view unit) {
  const auto scale = std::ranges::find(time_scales, unit, &Scale::unit);
  if (scale == time_scales.end()) return {};
  return scale->size;
}

std::string format_change(double change) {
  if (std::isnan(change)) return "n/a";
  if (std::isinf(change)) return fmt::format("{:+}", change);
  if (change >= 2) return three_digits(change + 1) + "x";
  return fmt::format("{:+.1f}%", 100 * change);
}

std::string format_change(double change, double low, double high) {
  if (std::isnan(low) || std::isnan(high)) return format_change(change);
  return fmt::format("{} [{}, {}]", format_change(change), format_change(low), format_change(high));
}

std::string short_id(std::string_view id) { return fmt::format("{:.10}", printable(id)); }

}  // namespace assay
