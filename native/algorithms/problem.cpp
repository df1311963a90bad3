#include "algorithms/problem.h"

#include <string>

namespace convolt {
namespace {

// The combinations that the algorithms serve.
constexpr DTypes kSupportedDTypes[] = {
    {DType::float16, DType::float16, DType::float32, DType::float16},
    {DType::float32, DType::float32, DType::float32, DType::float32},
    {DType::float64, DType::float64, DType::float64, DType::float64},
};

std::string describe(DType input, DType weight, DType output) {
  return std::string("(") + name_of(input) + ", " + name_of(weight) + ", " + name_of(output) + ")";
}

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
                                " elements, but the padded input's " + name + " is only " +
                                std::to_string(padded));
  }
}

}  // namespace

Dimension Dimension::without_dead_taps() const {
  // Tap t reads from origin(0) + t * dilation up to origin(outputs() - 1) + t * dilation.
  const Index first_live = divide_up(std::max<Index>(0, -origin(outputs() - 1)), dilation);
  const Index live_end = divide_up(std::max<Index>(0, size - origin(0)), dilation);
  const Index leading = std::min(first_live, taps - 1);
  const Index trailing = taps - std::clamp(live_end, leading + 1, taps);
  return {size,
          taps - leading - trailing,
          stride,
          dilation,
          before - leading * dilation,
          after - trailing * dilation,
          dead_before + leading,
          dead_after + trailing};
}

DTypes DTypes::of(DType input, DType weight, DType output) {
  const auto is_among = [](DType dtype, std::initializer_list<DType> dtypes) {
    return std::ranges::count(dtypes, dtype) > 0;
  };
  if (is_among(input, {DType::uint8, DType::int8, DType::int16}) &&
      is_among(weight, {DType::int8, DType::int16}) &&
      is_among(output, {DType::uint8, DType::int8, DType::int32, DType::float32})) {
    return {input, weight, DType::float32, output};  // a word is as wide as a float
  }
  for (const DTypes& dtypes : kSupportedDTypes) {
    if (dtypes.input == input && dtypes.weight == weight && dtypes.output == output) return dtypes;
  }
  std::string supported;
  for (const DTypes& dtypes : kSupportedDTypes) {
    if (!supported.empty()) supported += ", ";
    supported += describe(dtypes.input, dtypes.weight, dtypes.output);
  }
  throw std::invalid_argument("the dtypes of the input, the weights and the output are " +
                              describe(input, weight, output) + ", expected one of " + supported);
}

void Problem::validate() const {
  require_positive(images, "batch");
  require_positive(channels, "input channel count");
  require_positive(filters, "output channel count");
  require_positive(groups, "group count");
  if (channels % groups || filters % groups) {
    throw std::invalid_argument("the group count must divide both channel counts");
  }
  const bool has_integers = dtypes.weight == DType::int8 || dtypes.weight == DType::int16;
  const bool suits_integers = input_strides.channel == 1 && output_strides.channel == 1 &&
                              activation.function == Function::none;
  if (has_integers != bool(quantization) || (has_integers && !suits_integers)) {
    throw std::invalid_argument(
        "integers need a quantization, adjacent channels and no activation");
  }
  validate_dimension(rows, "height");
  validate_dimension(columns, "width");
  require_addressable({size_of(dtypes.input), images, channels, rows.size, columns.size});
  require_addressable({size_of(dtypes.output), images, filters, rows.outputs(), columns.outputs()});
  require_addressable({size_of(dtypes.weight), filters, group_channels(), rows.taps, columns.taps});
}

void Problem::make_contiguous(bool channels_last) {
  validate();
  const auto strides = channels_last ? interleaved_strides : planar_strides;
  input_strides = strides(input_shape());
  output_strides = strides(output_shape());
  weight_strides = planar_strides({filters, group_channels(), rows.taps, columns.taps});
  group_stride = group_filters() * weight_strides.image;
}

Region Problem::input_region(const Region& outputs) const {
  const Range output_filters = outputs[1];
  const Range input_channels{output_filters.begin / group_filters() * group_channels(),
                             divide_up(output_filters.end, group_filters()) * group_channels()};
  return {outputs[0], input_channels, rows.inputs_of(outputs[2]), columns.inputs_of(outputs[3])};
}

Problem Problem::without_dead_taps() const {
  validate();
  Problem live = *this;
  live.rows = rows.without_dead_taps();
  live.columns = columns.without_dead_taps();
  return live;
}

std::span<const std::byte> Problem::inputs_under(const View& input, const Axes& corner,
                                                 const Axes& shape) const {
  const auto under = [](const Dimension& axis, Index first, Index count) {
    return Range{std::max<Index>(0, axis.origin(first)),
                 std::min(axis.size, axis.origin(first + count - 1) + axis.reach())};
  };
  const Range down = under(rows, corner.row, shape.row),
              across = under(columns, corner.column, shape.column);
  if (down.end <= down.begin || across.end <= across.begin) return {};
  const auto* first =
      static_cast<const std::byte*>(input.at({corner.image, 0, down.begin, across.begin}).data);
  const Axes last{corner.image + shape.image - 1, channels - 1, down.end - 1, across.end - 1};
  const Index bytes = static_cast<const std::byte*>(input.at(last).data) - first;
  const double used = double(shape.image) * std::min(down.end - down.begin, shape.row * rows.taps) *
                      std::min(across.end - across.begin, shape.column * columns.taps) * channels *
                      size_of(input.dtype);
  if (bytes <= 0 || bytes > 2 * used) return {};
  return {first, std::size_t(bytes)};
}

Problem Problem::as_pairs() const {
  Problem pairs = *this;
  pairs.channels = divide_up(depth(), 2);
  pairs.rows = {rows.outputs()};
  pairs.columns = {columns.outputs()};
  pairs.dtypes.input = DType::int32;  // so that it goes through a window
  pairs.input_strides = {0, 1, 0, std::max<Index>(2, pairs.channels)};
  return pairs;
}

Axes Problem::tap_strides() const {
  const Index sign = reverses_taps ? -1 : 1;
  return {filters == groups ? group_stride : weight_strides.image, weight_strides.channel,
          sign * weight_strides.row, sign * weight_strides.column};
}

Index Problem::weight_offset(const Axes& position) const {
  Axes in_group = position;
  in_group.image %= group_filters();
  in_group.row += rows.dead_before;
  in_group.column += columns.dead_before;
  if (reverses_taps) in_group.row = rows.stored_taps() - 1 - in_group.row;
  if (reverses_taps) in_group.column = columns.stored_taps() - 1 - in_group.column;
  return position.image / group_filters() * group_stride + offset_of(in_group, weight_strides);
}

SimplifiedProblem::SimplifiedProblem(const Problem& original)
    : Problem(original), original_columns_(original.columns.size) {
  validate();
  for (Dimension* dimension : {&rows, &columns}) {
    if (dimension->taps == 1) dimension->dilation = 1;
  }
  const auto is_pointwise = [](const Dimension& dimension) {
    return dimension.taps == 1 && dimension.stride == 1 && dimension.before == 0 &&
           dimension.after == 0;
  };
  if (!is_pointwise(columns)) return;
  const auto has_dense_rows = [&](const Axes& strides) {
    return strides.row == checked_product({columns.size, strides.column});
  };
  if (columns.size == 1) {  // a signal stood on end
    change_ = Change::swaps_axes;
    std::swap(rows, columns);
    for (Axes* strides : {&input_strides, &output_strides, &weight_strides}) {
      std::swap(strides->row, strides->column);
    }
  } else if (is_pointwise(rows) && has_dense_rows(input_strides) &&
             has_dense_rows(output_strides)) {
    change_ = Change::joins_rows;
    columns.size *= rows.size;
    rows.size = 1;
  }
}

Region SimplifiedProblem::original_region(Region outputs) const {
  Range &down = outputs[2], &across = outputs[3];
  if (change_ == Change::swaps_axes) std::swap(down, across);
  if (change_ == Change::joins_rows) {
    down = {across.begin / original_columns_, divide_up(across.end, original_columns_)};
    const bool is_within_one_row = down.end - down.begin == 1;
    const Index row_start = down.begin * original_columns_;
    across = is_within_one_row ? Range{across.begin - row_start, across.end - row_start}
                               : Range{0, original_columns_};
  }
  return outputs;
}

}  // namespace convolt
