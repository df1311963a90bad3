// The element-wise functions that the kernels know.
#pragma once

namespace convolt {

// Each takes two arguments, and most ignore the second.
enum class Function {
  none,
  relu,
  relu6,
  leaky_relu,  // the second argument is the slope
  sigmoid,
  tanh,
  swish,
  hard_swish,
  mish,
  gelu,
  elu,  // the second argument is the scale
  softplus,
  // The rest are not activations.
  absolute,
  erf,
  exp,
  sqrt,
  add,
  subtract,
  multiply,
  divide,
  maximum,
  minimum,
  gate,  // the first where the second is above zero, and otherwise zero
  log,
  floor,
  ceil,
  rint,
  // Comparisons give 1 or 0.
  less,
  less_equal,
  equal,
  gate_not,  // zero where the second is above zero, and otherwise the first
  bit_or,    // joins two results of which one is zero
  // Each element becomes the total of its row.
  row_sum,
  row_maximum,
};

}  // namespace convolt
