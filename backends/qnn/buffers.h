#pragma once

#include <map>
#include <span>
#include <utility>

#include "assay/backends/qnn/ports.h"
#include "assay/runtime/backend.h"

namespace assay::qnn {

/// The memory that the CPU shares with the NPU's graphs, and the CPU's part of each call. Ports with one name
/// and size have one buffer: a shard reads what the one before wrote, and all calls use one KV cache.
class Buffers {
 public:
  /// The program must outlive it.
  explicit Buffers(const Program& program) : program_(program) {}

  std::byte* of(const std::string& name, std::size_t bytes);
  std::byte* of(const Port& port) { return of(port.name, port.bytes()); }
  bool has(const Port& port) const { return buffers_.contains({port.name, port.bytes()}); }

  /// Fills a call's inputs for tokens from `position` on, padding them to its rows.
  void prepare(const Ports& ports, std::span<const Token> tokens, int position);

  /// Copies the first `count` new keys and values to their places in the cache. Padding stays out.
  void keep(const Ports& ports, int position, int count);

  /// Dequantizes a port's rows from `first` on.
  void read(const Port& port, int first, Rows rows);

 private:
  void embed(const Ports& ports, std::span<const Token> tokens);
  void rotate(const Ports& ports, int position);
  void mask(const Ports& ports, int position);
  void write(const Port& port, int row, std::span<const float> values);

  const Program& program_;
  std::map<std::pair<std::string, std::size_t>, Mapping> buffers_;
};

}  // namespace assay::qnn
