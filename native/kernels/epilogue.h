// What turns a convolution's sums into its outputs.
#pragma once

#include <limits>
#include <utility>

#include "kernels/function.h"

namespace convolt {

struct Activation {
  Function function = Function::none;
  double parameter = 0;  // the function's second argument, and zero if it has none
  // For a conversion inside a register tile, GCC would set a register aside and spill a sum.
  float float_parameter = float(parameter);

  static Activation of(Function function, double parameter) {
    const bool has_parameter = function == Function::leaky_relu || function == Function::elu;
    return {function, has_parameter ? parameter : 0};
  }

  // Whether it is cheap enough for a kernel to apply before it stores its sums.
  bool fits_in_registers() const {
    if (function == Function::leaky_relu) {
      // Kernels take max(x, x * slope), and a slope of zero would make NaN of infinity.
      return parameter >= std::numeric_limits<float>::min() && parameter <= 1;
    }
    return function == Function::relu || function == Function::relu6;
  }
};

// output = activation(sum + bias + residual), where any part may be absent.
//
// The kernel that computes the sums applies a leading part of it in registers. The rest is a pass
// over the block while that is in cache.
struct Epilogue {
  const void* bias = nullptr;      // one per filter, of the accumulator's dtype
  const void* residual = nullptr;  // with the dtype and the strides of the output
  Activation activation{};

  bool is_empty() const { return !bias && !residual && activation.function == Function::none; }

  // Removes and returns the bias.
  Epilogue take_bias() { return {std::exchange(bias, nullptr)}; }

  // Removes and returns all that a kernel can apply in registers. It can add the residual only if
  // it writes straight to the output, and the activation must wait for the residual.
  Epilogue take_register_part(bool adds_residual) {
    Epilogue part = take_bias();
    if (adds_residual) std::swap(part.residual, residual);
    if (!residual && activation.fits_in_registers()) std::swap(part.activation, activation);
    return part;
  }
};

}  // namespace convolt
