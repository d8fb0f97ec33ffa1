#pragma once

#include <cstdint>
#include <memory>

#include "assay/backends/executorch/method.h"
#include "assay/backends/executorch/storage.h"

namespace assay::pte {

/// Gathers fp32 operations into calls of ExecuTorch's XNNPACK delegate.
class Partition {
 public:
  /// A value inside the call that is being gathered.
  enum class Id : std::uint32_t {};

  explicit Partition(Method& method);
  ~Partition();

  Id input(Slot slot);

  /// Gives the method a computed value, once the call has ended.
  Slot output(Id value);

  /// Adds the call to the method, and begins another. Every Id is then void.
  void end_call();

  Shape shape(Id value) const;

  /// These two broadcast.
  Id add(Id left, Id right);
  Id multiply(Id left, Id right);

  Id square(Id x);
  Id sigmoid(Id x);
  Id reciprocal_root(Id x);
  Id reshape(Id x, const Shape& shape);

  /// The mean over the two dimensions before the last, which are dropped.
  Id pool(Id x);

  /// Quantizes each token of `x` first, if the matrix's scheme says so.
  Id linear(Id x, const Matrix& matrix, const Named& bias);

 private:
  struct Draft;

  Method& method_;
  std::unique_ptr<Draft> draft_;
};

}  // namespace assay::pte
