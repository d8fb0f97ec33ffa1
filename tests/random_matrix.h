#pragma once

#include <cstring>
#include <random>

#include "assay/runtime/program/layout.h"
#include "assay/runtime/program/program.h"
#include "numbers.h"

namespace assay {

/// A packed tensor of random codes or floats, with the values that it stands for.
struct RandomMatrix : Weights {
  RandomMatrix(int rows, int columns, const Scheme& scheme, Layout layout)
      : tensor{"matrix", rows, columns, scheme, layout},
        bytes(tensor.bytes()),
        values(gaussian(tensor.elements())) {
    if (scheme.quantized()) draw_codes();
    for (float& value : values) value = scheme.quantized() ? value : round_to(scheme.float_type, value);
    pack();
  }

  const std::byte* data(const Tensor& /*tensor*/) const override { return bytes.data(); }

  void pack() {
    const auto sink = [&](std::uint64_t offset, std::span<const std::byte> packed) {
      std::memcpy(bytes.data() + offset, packed.data(), packed.size());
    };
    if (tensor.scheme.quantized()) {
      pack_codes(tensor, 0, codes, sink);
    } else {
      pack_floats(tensor, 0, values, sink);
    }
  }

  Tensor tensor;
  Mapping bytes;
  std::vector<float> values;
  CodeRows codes;

 private:
  void draw_codes() {
    const Scheme& scheme = tensor.scheme;
    const std::size_t groups = scheme.groups(tensor.columns);
    codes = {std::vector<std::uint8_t>(values.size()), gaussian(groups * tensor.rows, 2),
             gaussian(scheme.symmetric ? 0 : groups * tensor.rows, 3)};
    for (float& scale : codes.scales)
      scale = round_to(scheme.float_type, scheme.signed_scales ? scale : 0.1F + std::abs(scale));
    for (float& offset : codes.offsets) offset = round_to(scheme.float_type, offset);
    std::minstd_rand random(4);
    for (std::size_t i = 0; i < values.size(); ++i) {
      const std::size_t group =
          i / tensor.columns * groups + i % tensor.columns / scheme.group_width(tensor.columns);
      codes.codes[i] = random() % (1U << scheme.bits);
      values[i] = codes.scales[group] * static_cast<float>(scheme.level(codes.codes[i])) +
                  (scheme.symmetric ? 0 : codes.offsets[group]);
    }
  }
};

}  // namespace assay
