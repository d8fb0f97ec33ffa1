#include "assay/runtime/program/layout.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "assay/runtime/platform/mapping.h"

namespace assay {
namespace {

constexpr int chunk_columns = PanelLayout::chunk_columns;
constexpr int line_bytes = PanelLayout::line_bytes;

/// The codes of 32 columns of one row. Both layouts give them exactly four bytes for each bit.
using Chunk = std::array<std::uint8_t, chunk_columns>;

template <class T>
T load(const void* from) {
  T value;
  std::memcpy(&value, from, sizeof value);
  return value;
}

// In a row, codes follow one another from the least significant bit.
void pack_dense(const Chunk& codes, int bits, std::byte* packed) {
  for (int octet = 0; octet < chunk_columns / 8; ++octet) {
    auto word = load<std::uint64_t>(&codes[8 * octet]);
    word = (word & 0x00ff00ff00ff00ffU) | (word & 0xff00ff00ff00ff00U) >> (8 - bits);
    word = (word & 0x0000ffff0000ffffU) | (word & 0xffff0000ffff0000U) >> (16 - 2 * bits);
    word = (word & 0x00000000ffffffffU) | (word & 0xffffffff00000000U) >> (32 - 4 * bits);
    std::memcpy(packed + octet * bits, &word, sizeof word);
  }
}

Chunk unpack_dense(const std::byte* packed, int bits, int count) {
  std::array<std::byte, chunk_columns + 8> padded{};
  std::memcpy(padded.data(), packed, (count * bits + 7) / 8);
  Chunk codes;
  for (int octet = 0; octet < chunk_columns / 8; ++octet) {
    const auto word = load<std::uint64_t>(&padded[octet * bits]);
    for (int i = 0; i < 8; ++i) codes[8 * octet + i] = word >> (i * bits) & ((1U << bits) - 1);
  }
  return codes;
}

// In a panel, a code is cut into fields of 8, 4, 2 and 1 bits, as its width needs, lowest bits first. A field
// of w bits takes w lines. Calls visit(quad, line, place in the line's bytes, place in the code, mask) for
// each field of each quad of four columns.
template <class Visit>
[[gnu::always_inline]] inline void for_each_field(int bits, Visit visit) {
  for (int width = 8, used = 0; width > 0; width /= 2) {
    if ((bits & width) == 0) continue;
    for (int quad = 0; quad < chunk_columns / 4; ++quad) {
      visit(quad, used + quad * width / 8, quad * width % 8, used, 0x01010101U * ((1U << width) - 1));
    }
    used += width;
  }
}

template <int bits>
void pack_lanes(const Chunk& codes, std::byte* lane) {
  std::array<std::uint32_t, bits> lines{};
  for_each_field(bits, [&](int quad, int line, int in_line, int in_code, std::uint32_t mask) {
    lines[line] |= (load<std::uint32_t>(&codes[4 * quad]) >> in_code & mask) << in_line;
  });
  for (int line = 0; line < bits; ++line) std::memcpy(lane + line * line_bytes, &lines[line], 4);
}

Chunk unpack_lanes(const std::byte* lane, int bits) {
  std::array<std::uint32_t, 8> quads{};
  for_each_field(bits, [&](int quad, int line, int in_line, int in_code, std::uint32_t mask) {
    quads[quad] |= (load<std::uint32_t>(lane + line * line_bytes) >> in_line & mask) << in_code;
  });
  return load<Chunk>(quads.data());
}

/// Byte offsets of one row's parts within its tensor, in either layout.
class RowAddress {
 public:
  RowAddress(const Tensor& tensor, int row)
      : bits_(tensor.scheme.bits), float_bytes_(size_of(tensor.scheme.float_type)) {
    if (tensor.layout == Layout::rows) {
      const RowLayout layout(tensor);
      codes_ = row * layout.row_bytes;
      scales_ = layout.scales + row * layout.row_scale_bytes;
      offsets_ = layout.offsets + row * layout.row_scale_bytes;
      chunk_stride_ = 4 * bits_;
      group_stride_ = float_bytes_;
    } else {
      const PanelLayout layout(tensor);
      const std::uint64_t panel = row / PanelLayout::rows * layout.panel_bytes;
      const int lane = row % PanelLayout::rows;
      codes_ = panel + layout.header_bytes + 4 * lane;
      scales_ = panel + lane * float_bytes_;
      offsets_ = scales_ + PanelLayout::rows * float_bytes_;
      chunk_stride_ = layout.chunk_bytes;
      header_bytes_ = layout.header_bytes;
      group_stride_ = layout.header_bytes + layout.group_chunks * layout.chunk_bytes;
    }
  }

  std::uint64_t chunk(int index, int group) const {
    return codes_ + index * chunk_stride_ + group * header_bytes_;
  }
  std::uint64_t scale(int group) const { return scales_ + group * group_stride_; }
  std::uint64_t offset(int group) const { return offsets_ + group * group_stride_; }

 private:
  int bits_;
  std::size_t float_bytes_;
  std::uint64_t codes_, scales_, offsets_;
  std::size_t chunk_stride_, group_stride_, header_bytes_ = 0;
};

/// Calls visit(first column, columns, group, scale, offset, codes) for each chunk of a row.
template <class Visit>
void for_each_chunk(const Tensor& tensor, const std::byte* data, int row, Visit visit) {
  const Scheme& scheme = tensor.scheme;
  const RowAddress address(tensor, row);
  for (int column = 0; column < tensor.columns; column += chunk_columns) {
    const int count = std::min(chunk_columns, tensor.columns - column);
    const int group = column / scheme.group_width(tensor.columns);
    float scale = 0;
    float offset = 0;
    widen(scheme.float_type, data + address.scale(group), {&scale, 1});
    if (!scheme.symmetric) widen(scheme.float_type, data + address.offset(group), {&offset, 1});
    const std::byte* packed = data + address.chunk(column / chunk_columns, group);
    visit(column, count, group, scale, offset,
          tensor.layout == Layout::rows ? unpack_dense(packed, scheme.bits, count)
                                        : unpack_lanes(packed, scheme.bits));
  }
}

Chunk chunk_at(const Tensor& tensor, const CodeRows& rows, int row, int column) {
  const std::uint8_t* codes = &rows.codes[static_cast<std::size_t>(row) * tensor.columns + column];
  if (column + chunk_columns <= tensor.columns) return load<Chunk>(codes);
  Chunk padded{};
  std::copy_n(codes, tensor.columns - column, padded.begin());
  return padded;
}

void write_floats(DType type, std::span<const float> values, std::uint64_t offset, const ByteSink& sink) {
  std::vector<std::byte> bytes(values.size() * size_of(type));
  narrow(type, values, bytes.data());
  sink(offset, bytes);
}

void pack_code_rows(const Tensor& tensor, int first_row, int count, const CodeRows& rows,
                    const ByteSink& sink) {
  const Scheme& scheme = tensor.scheme;
  const RowLayout layout(tensor);
  // A row's last chunk spills zeros, which the next row overwrites.
  std::vector<std::byte> bytes(count * layout.row_bytes + chunk_columns + 8);
  for (int row = 0; row < count; ++row) {
    for (int column = 0; column < tensor.columns; column += chunk_columns) {
      pack_dense(chunk_at(tensor, rows, row, column), scheme.bits,
                 &bytes[row * layout.row_bytes + column / 8 * scheme.bits]);
    }
  }
  sink(first_row * layout.row_bytes, std::span(bytes).first(count * layout.row_bytes));
  const std::uint64_t skipped = first_row * layout.row_scale_bytes;
  write_floats(scheme.float_type, rows.scales, layout.scales + skipped, sink);
  if (!scheme.symmetric) write_floats(scheme.float_type, rows.offsets, layout.offsets + skipped, sink);
}

void pack_code_panels(const Tensor& tensor, int first_row, int count, const CodeRows& rows,
                      const ByteSink& sink) {
  const Scheme& scheme = tensor.scheme;
  const PanelLayout layout(tensor);
  const int groups = scheme.groups(tensor.columns);
  const auto pack = std::array{pack_lanes<1>, pack_lanes<2>, pack_lanes<3>, pack_lanes<4>,
                               pack_lanes<5>, pack_lanes<6>, pack_lanes<7>, pack_lanes<8>}
                        .at(scheme.bits - 1);
  std::vector<std::byte> bytes(round_up(count, PanelLayout::rows) / PanelLayout::rows * layout.panel_bytes);
  for (int row = 0; row < count; ++row) {
    const RowAddress address(tensor, row);
    for (int group = 0, chunk = 0; group < groups; ++group) {
      narrow(scheme.float_type, {&rows.scales[row * groups + group], 1}, &bytes[address.scale(group)]);
      if (!scheme.symmetric) {
        narrow(scheme.float_type, {&rows.offsets[row * groups + group], 1}, &bytes[address.offset(group)]);
      }
      for (const int end = std::min(layout.chunks, chunk + layout.group_chunks); chunk < end; ++chunk) {
        pack(chunk_at(tensor, rows, row, chunk * chunk_columns), &bytes[address.chunk(chunk, group)]);
      }
    }
  }
  sink(first_row / PanelLayout::rows * layout.panel_bytes, bytes);
}

}  // namespace

RowLayout::RowLayout(const Tensor& tensor) {
  const Scheme& scheme = tensor.scheme;
  const std::size_t columns = tensor.columns;
  row_bytes = scheme.quantized() ? (columns * scheme.bits + 7) / 8 : columns * size_of(scheme.float_type);
  row_scale_bytes = scheme.quantized() ? scheme.groups(tensor.columns) * size_of(scheme.float_type) : 0;
  const std::uint64_t scale_bytes = round_up(tensor.rows * row_scale_bytes, tensor_alignment);
  scales = round_up(tensor.rows * row_bytes, tensor_alignment);
  offsets = scales + scale_bytes;
  bytes = offsets + (scheme.symmetric ? 0 : scale_bytes);
}

PanelLayout::PanelLayout(const Tensor& tensor)
    : panels((tensor.rows + rows - 1) / rows), chunks((tensor.columns + chunk_columns - 1) / chunk_columns) {
  const Scheme& scheme = tensor.scheme;
  const std::size_t column_bytes = rows * size_of(scheme.float_type);
  group_chunks = scheme.group > 0 ? scheme.group / chunk_columns : chunks;
  header_bytes = !scheme.quantized() ? 0 : column_bytes * (scheme.symmetric ? 1 : 2);
  chunk_bytes = scheme.quantized() ? scheme.bits * line_bytes : chunk_columns * column_bytes;
  panel_bytes = chunks * chunk_bytes + scheme.groups(tensor.columns) * header_bytes;
}

std::uint64_t Tensor::bytes() const {
  if (layout == Layout::rows) return RowLayout(*this).bytes;
  const PanelLayout panels(*this);
  return round_up(panels.panels * panels.panel_bytes, tensor_alignment);
}

void pack_codes(const Tensor& tensor, int first_row, const CodeRows& rows, const ByteSink& sink) {
  const int count = static_cast<int>(rows.codes.size() / tensor.columns);
  (tensor.layout == Layout::rows ? pack_code_rows : pack_code_panels)(tensor, first_row, count, rows, sink);
}

void pack_floats(const Tensor& tensor, int first_row, std::span<const float> values, const ByteSink& sink) {
  const DType type = tensor.scheme.float_type;
  if (tensor.layout == Layout::rows) {
    write_floats(type, values, first_row * RowLayout(tensor).row_bytes, sink);
    return;
  }
  const PanelLayout layout(tensor);
  const std::size_t columns = tensor.columns;
  std::vector<float> panel(layout.panel_bytes / size_of(type));
  for (std::size_t row = 0; row * columns < values.size(); row += PanelLayout::rows) {
    const std::size_t count = std::min<std::size_t>(PanelLayout::rows, values.size() / columns - row);
    for (std::size_t column = 0; column < columns; ++column) {
      for (std::size_t lane = 0; lane < PanelLayout::rows; ++lane) {
        panel[column * PanelLayout::rows + lane] = lane < count ? values[(row + lane) * columns + column] : 0;
      }
    }
    write_floats(type, panel, (first_row + row) / PanelLayout::rows * layout.panel_bytes, sink);
  }
}

void read_codes(const Tensor& tensor, const std::byte* data, int row, CodeRows& result) {
  result.codes.resize(tensor.columns);
  result.scales.resize(tensor.scheme.groups(tensor.columns));
  result.offsets.resize(result.scales.size());
  for_each_chunk(tensor, data, row,
                 [&](int column, int count, int group, float scale, float offset, const Chunk& codes) {
                   std::copy_n(codes.begin(), count, &result.codes[column]);
                   result.scales[group] = scale;
                   result.offsets[group] = offset;
                 });
}

void read_row(const Tensor& tensor, const std::byte* data, int row, std::span<float> values) {
  const Scheme& scheme = tensor.scheme;
  if (scheme.quantized()) {
    for_each_chunk(tensor, data, row,
                   [&](int column, int count, int, float scale, float offset, const Chunk& codes) {
                     for (int i = 0; i < count; ++i)
                       values[column + i] = scale * static_cast<float>(scheme.level(codes[i])) + offset;
                   });
  } else if (tensor.layout == Layout::rows) {
    widen(scheme.float_type, data + row * RowLayout(tensor).row_bytes, values);
  } else {
    const std::size_t size = size_of(scheme.float_type);
    const std::byte* lane =
        data + row / PanelLayout::rows * PanelLayout(tensor).panel_bytes + row % PanelLayout::rows * size;
    for (std::size_t i = 0; i < values.size(); ++i) {
      widen(scheme.float_type, lane + i * PanelLayout::rows * size, values.subspan(i, 1));
    }
  }
}

}  // namespace assay
