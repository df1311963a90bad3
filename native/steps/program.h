// Steps that run one after another, with the bounds of everything that they touch.
#pragma once

#include <chrono>
#include <span>

#include "steps/step.h"

namespace convolt {

// The bytes from the start of an operand's buffer to the end of its last element.
inline Index extent(const Operand& operand, std::span<const Index> shape) {
  if (shape.size() != operand.strides.size() || operand.offset < 0) {
    throw std::invalid_argument("an operand does not fit its step");
  }
  Index last = operand.offset;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] < 1 || operand.strides[axis] < 0) {
      throw std::invalid_argument("an operand is empty or runs backwards");
    }
    last += checked_product({shape[axis] - 1, operand.strides[axis]});
  }
  return checked_product({last + 1, size_of(operand.type)});
}

struct Program {
  struct Need {
    Index bytes = 0;
    Type alignment = Type::float16;
    bool written = false;
  };
  std::vector<StepPointer> steps;
  std::vector<Need> needs;  // of each buffer

  void require(const Operand& operand, Index bytes, bool written) {
    if (operand.buffer >= Index(needs.size())) needs.resize(operand.buffer + 1);
    Need& need = needs[operand.buffer];
    need = {std::max(need.bytes, bytes), std::max(need.alignment, operand.type),
            need.written || written};
  }

  // Returns the seconds that each step took, if asked.
  std::vector<double> run(Buffers buffers, bool timed) const {
    using Clock = std::chrono::steady_clock;
    std::vector<double> seconds;
    for (const StepPointer& step : steps) {
      const auto start = timed ? Clock::now() : Clock::time_point();
      step->run(buffers);
      if (timed) seconds.push_back(std::chrono::duration<double>(Clock::now() - start).count());
    }
    return seconds;
  }
};

}  // namespace convolt
