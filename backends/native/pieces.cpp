#include "assay/backends/native/pieces.h"

#include <algorithm>

#include "assay/runtime/platform/mapping.h"
#include "assay/runtime/program/layout.h"

namespace assay {
namespace {

std::vector<Piece> cut(std::span<const PanelMatrix> matrices, int streams, int tile_rows, int step) {
  std::vector<Piece> pieces;
  for (int index = 0; index < std::ssize(matrices); ++index) {
    const int rows = matrices[index].rows;
    const auto stream_rows = static_cast<int>(round_up((rows + streams - 1) / streams, tile_rows));
    for (int first = 0; first < stream_rows; first += step) {
      pieces.push_back({index, first, std::min({first + step, stream_rows, rows}), stream_rows});
    }
  }
  return pieces;
}

}  // namespace

std::vector<Piece> cut_into_streams(std::span<const PanelMatrix> matrices, const Matmul& matmul,
                                    int threads) {
  // Below this, claiming a piece costs a noticeable share of computing it.
  constexpr std::size_t least_stream_bytes = 2 << 10;
  const auto step = static_cast<int>(
      round_up(least_stream_bytes * PanelLayout::rows / matrices[0].panel_bytes + 1, matmul.tile_rows));

  // A small matrix has few pieces, so the number of streams is the one that shares them out most evenly.
  std::vector<Piece> best;
  std::size_t best_length = 0;
  for (const int wanted : {4, 3, 5, most_streams}) {
    const int streams = std::min(wanted, matmul.streams);
    std::vector<Piece> pieces = cut(matrices, streams, matmul.tile_rows, step);
    const std::size_t length = round_up(pieces.size(), threads) * streams;
    if (best.empty() || 100 * length < 97 * best_length) {
      best = std::move(pieces);
      best_length = length;
    }
  }
  return best;
}

std::vector<Piece> cut_into_blocks(std::span<const PanelMatrix> matrices, int threads) {
  // Larger blocks reread the inputs less often; smaller ones let the threads finish together.
  return cut(matrices, 1, PanelLayout::rows, matrices[0].rows >= 512 * threads ? 64 : 32);
}

}  // namespace assay
