#include "problem.h"

#include <string>

namespace convolt {
namespace {

void require_positive(Index value, const std::string& name) {
  if (value < 1) {
    throw std::invalid_argument(name + " is " + std::to_string(value) + ", expected at least 1");
  }
}

void validate_dimension(const Dimension& dimension, const std::string& name) {
  require_positive(dimension.size, "input " + name);
  require_positive(dimension.taps, "kernel " + name);
  require_positive(dimension.stride, name + " stride");
  require_positive(dimension.dilation, name + " dilation");
  checked_product({dimension.taps, dimension.dilation});
  const Index padded = dimension.size + dimension.before + dimension.after;
  if (dimension.reach() > padded) {
    throw std::invalid_argument("the kernel spans " + std::to_string(dimension.reach()) +
                                " cells, but the padded input's " + name + " is only " +
                                std::to_string(padded));
  }
}

}  // namespace

void Problem::validate() const {
  require_positive(images, "batch");
  require_positive(channels, "input channel count");
  require_positive(filters, "output channel count");
  require_positive(groups, "group count");
  if (channels % groups || filters % groups) {
    throw std::invalid_argument("the group count must divide both channel counts");
  }
  validate_dimension(rows, "height");
  validate_dimension(columns, "width");
  const Index element = size_of(arithmetic_type(type));
  checked_product({element, images, channels, rows.size, columns.size});
  checked_product({element, images, filters, rows.outputs(), columns.outputs()});
  checked_product({element, filters, group_channels(), rows.taps, columns.taps});
}

void Problem::make_contiguous(bool channels_last) {
  validate();
  const auto strides = channels_last ? interleaved_strides : planar_strides;
  input_strides = strides(input_shape());
  output_strides = strides(output_shape());
}

}  // namespace convolt
