#include "problem.h"

#include <string>

namespace convolt {
namespace {

void require_positive(Index value, const std::string& name) {
  if (value < 1) {
    throw std::invalid_argument(name + " is " + std::to_string(value) + ", expected at least 1");
  }
}

// No process has more than 2^47 bytes of addresses, so a larger array is a caller's mistake.
void require_addressable(std::initializer_list<Index> factors) {
  if (checked_product(factors) > Index{1} << 47) {
    throw std::length_error("an array of this convolution is too large to address");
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
  const Index element = size_of(type);
  require_addressable({element, images, channels, rows.size, columns.size});
  require_addressable({element, images, filters, rows.outputs(), columns.outputs()});
  require_addressable({element, filters, group_channels(), rows.taps, columns.taps});
}

void Problem::make_contiguous(bool channels_last) {
  validate();
  const auto strides = channels_last ? interleaved_strides : planar_strides;
  input_strides = strides(input_shape());
  output_strides = strides(output_shape());
  weight_strides = planar_strides({filters, group_channels(), rows.taps, columns.taps});
  group_stride = group_filters() * weight_strides.image;
}

Axes Problem::tap_strides() const {
  const Index sign = reverses_taps ? -1 : 1;
  return {filters == groups ? group_stride : weight_strides.image, weight_strides.channel,
          sign * weight_strides.row, sign * weight_strides.column};
}

Index Problem::weight_offset(const Axes& position) const {
  Axes place = position;
  place.image %= group_filters();
  if (reverses_taps) place.row = rows.taps - 1 - place.row;
  if (reverses_taps) place.column = columns.taps - 1 - place.column;
  return position.image / group_filters() * group_stride + offset_of(place, weight_strides);
}

}  // namespace convolt
