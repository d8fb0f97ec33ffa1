#include "assay/backends/qnn/buffers.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "assay/backends/qnn/grids.h"
#include "assay/runtime/program/layout.h"

namespace assay::qnn {
namespace {

std::size_t row_bytes(const Port& port) { return port.bytes() / port.shape[0]; }

}  // namespace

std::byte* Buffers::of(const std::string& name, std::size_t bytes) {
  return buffers_.try_emplace({name, bytes}, bytes).first->second.data();
}

void Buffers::prepare(const Ports& ports, std::span<const Token> tokens, int position) {
  embed(ports, tokens);
  rotate(ports, position);
  mask(ports, position);
}

// The NPU cannot look up rows that each have a scale of their own.
void Buffers::embed(const Ports& ports, std::span<const Token> tokens) {
  const Graph& graph = program_.graph();
  const Tensor& table = graph.tensors[graph.nodes[0].tensors.at(0)];
  const Port port = ports.value(graph.blocks[0].end - 1);
  std::vector<float> values(table.columns);
  for (int row = 0; row < ports.call().rows; ++row) {
    read_row(table, program_.data(table), row < std::ssize(tokens) ? tokens[row] : 0, values);
    write(port, row, values);
  }
}

void Buffers::rotate(const Ports& ports, int position) {
  const Tensor& tensor = ports.frequencies();
  const int pairs = tensor.columns;
  std::vector<float> frequencies(pairs);
  read_row(tensor, program_.data(tensor), 0, frequencies);
  std::vector<float> cosines(2 * frequencies.size());
  std::vector<float> sines(cosines.size());
  for (int row = 0; row < ports.call().rows; ++row) {
    for (int i = 0; i < pairs; ++i) {
      const float angle = static_cast<float>(position + row) * frequencies[i];
      cosines[i] = cosines[pairs + i] = std::cos(angle);
      sines[pairs + i] = std::sin(angle);
      sines[i] = -sines[pairs + i];
    }
    write(ports.cosines(), row, cosines);
    write(ports.sines(), row, sines);
  }
}

void Buffers::mask(const Ports& ports, int position) {
  const Port port = ports.mask();
  const Call& call = ports.call();
  auto* codes = reinterpret_cast<std::uint16_t*>(of(port));
  std::fill_n(codes, elements(port.shape), 0);
  for (int row = 0; row < port.shape[0]; ++row, codes += port.shape[1]) {
    std::fill_n(codes, position, port.grid.zero_point);
    std::fill_n(codes + call.past, row % call.rows + 1, port.grid.zero_point);
  }
}

void Buffers::keep(const Ports& ports, int position, int count) {
  const Call& call = ports.call();
  const std::vector<Node>& nodes = program_.graph().nodes;
  for (int index = 0; call.past > 0 && index < std::ssize(nodes); ++index) {
    if (nodes[index].op != Op::attention) continue;
    for (const Half half : halves) {
      const Port fresh = ports.fresh(index, half);
      const std::byte* from = of(fresh);
      std::byte* to = of(ports.past(index, half));
      // A line runs along the positions: one for each channel of the keys, and one for each head of the
      // values.
      const std::size_t step = half == Half::keys ? 1 : nodes[index].head_dim;
      for (std::size_t line = 0; line < fresh.bytes() / call.rows / step; ++line) {
        std::copy_n(from + line * call.rows * step, count * step, to + (line * call.past + position) * step);
      }
    }
  }
}

void Buffers::read(const Port& port, int first, Rows rows) {
  decode(port.grid, of(port) + first * row_bytes(port), rows.all());
}

void Buffers::write(const Port& port, int row, std::span<const float> values) {
  encode(port.grid, values, of(port) + row * row_bytes(port));
}

}  // namespace assay::qnn
