#pragma once

#include <span>
#include <vector>

#include "assay/backends/native/matmul_ops.h"

// How matrices that share an input are cut into tasks for the threads.
namespace assay {

/// The rows of a MatmulTask.
struct Piece {
  int matrix;
  int first_row;
  int end_row;
  int stream_rows;
};

/// For a few tokens. A thread that takes consecutive pieces reads several unbroken streams.
std::vector<Piece> cut_into_streams(std::span<const PanelMatrix> matrices, const Matmul& matmul, int threads);

/// For many tokens.
std::vector<Piece> cut_into_blocks(std::span<const PanelMatrix> matrices, int threads);

}  // namespace assay
