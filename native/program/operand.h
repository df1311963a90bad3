// The arrays that instructions read and write, and the checks that keep them inside their buffers.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "algorithms/problem.h"

namespace convolt {

using Sizes = std::vector<Index>;

// Memory of the caller's.
struct Buffer {
  std::byte* data = nullptr;
  Index bytes = 0;
  bool is_writable = false;
  std::shared_ptr<const void> owner{};  // keeps it alive, where it is needed beyond one call

  template <class T>
  T* as() const {
    return reinterpret_cast<T*>(data);
  }
};

// A strided array: a part of one of a run's buffers, or of a constant. Sizes are in elements.
struct Operand {
  static constexpr Index kConstant = -1;

  Index buffer = kConstant;
  Buffer constant{};
  Index offset = 0;
  DType dtype = DType::float32;
  Sizes strides{};

  std::byte* address(std::span<const Buffer> buffers) const {
    const Buffer& source = buffer == kConstant ? constant : buffers[buffer];
    return source.data + offset * size_of(dtype);
  }
};

enum class Access { read, write };

// What a buffer must be like.
struct Requirement {
  Index bytes = 0;
  Index alignment = 1;
  Access access = Access::read;

  // Throws unless the buffer meets it.
  void check(const Buffer&) const;
};

// An array without its memory.
struct ArrayLayout {
  DType dtype;
  Sizes shape, strides;

  // Throws if the array is empty or runs backwards.
  Requirement requirement(Access, Index offset = 0) const;
};

// Throws unless the buffer holds a dense array of this shape, which is not empty.
void check_dense(const Buffer&, DType, const Sizes& shape, Access);

ArrayLayout input_layout(const Problem&);
ArrayLayout output_layout(const Problem&);
// With the axes (group, filter, channel, row, column).
ArrayLayout weight_layout(const Problem&);
ArrayLayout bias_layout(const Problem&);

// Throws std::invalid_argument unless the condition holds.
void require(bool condition, const char* complaint);

}  // namespace convolt
