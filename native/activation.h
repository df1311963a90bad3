#pragma once

namespace convolt {

struct Activation {
  enum Kind {
    none,
    relu,
    relu6,
    leaky_relu,
    sigmoid,
    tanh,
    swish,
    hard_swish,
    mish,
    gelu,
    elu,
    softplus,
  };

  Kind kind = none;
  double parameter = 0;  // the slope of leaky_relu, the scale of elu
};

}  // namespace convolt
