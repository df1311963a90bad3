#include "algorithms/window.h"

namespace convolt {

Window::AxisLayout::AxisLayout(const WindowAxis& axis, Index block)
    : tap_positions(axis.dimension.taps), step(axis.step), advance(axis.advance()), outputs(block) {
  const Index taps = axis.dimension.taps, period = axis.period();
  const Index span = (outputs - 1) * advance + 1;
  for (Index phase = 0; phase < std::min(period, taps); ++phase) {
    for (Index tap = phase; tap < taps; tap += period) {
      const Index source = tap * axis.dimension.dilation;
      if (tap == phase || (source - segments.back().source) / step > segments.back().length) {
        segments.push_back({source, length, 0});
      }
      Segment& segment = segments.back();
      tap_positions[tap] = segment.position + (source - segment.source) / step;
      length = tap_positions[tap] + span;
      segment.length = length - segment.position;
    }
  }
}

Window::Window(const Driver& driver, const DirectTiling& tiling, Index channels)
    : driver_(driver),
      images_(tiling.images.largest()),
      rows_({driver.problem_.rows, driver.problem_.rows.stride}, tiling.rows.largest()),
      columns_({driver.problem_.columns, tiling.column_step}, tiling.columns.largest()) {
  if (tiling.planar_window) {
    const Index row = driver.spread(columns_.length), plane = driver.spread(rows_.length * row);
    strides_ = {channels * plane, plane, row, 1};
  } else {
    // A power of two between pixels would put a whole tile in one set of the cache.
    const Index pixel = channels * driver.element_bytes_ % 512 ? channels : driver.spread(channels);
    const Index row = driver.spread(columns_.length * pixel);
    strides_ = {rows_.length * row, 1, row, pixel};
  }
}

// The slack is for a vector that is wider than its block.
Index Window::bytes() const {
  return checked_product({images_, strides_.image, driver_.element_bytes_}) + kCacheLine;
}

Axes Window::output_steps() const {
  return {strides_.image, strides_.channel, strides_.row * rows_.advance,
          strides_.column * columns_.advance};
}

std::vector<Index> Window::tap_offsets() const {
  std::vector<Index> offsets;
  for (const Index row : rows_.tap_positions) {
    for (const Index column : columns_.tap_positions) {
      offsets.push_back(row * strides_.row + column * strides_.column);
    }
  }
  return offsets;
}

void Window::load(const View& input, const Axes& corner, const Axes& shape, const View& window,
                  bool has_zeros) const {
  const Index top = driver_.problem_.rows.origin(corner.row);
  const Index left = driver_.problem_.columns.origin(corner.column);
  const View image = input.at({corner.image, corner.channel});
  for (const auto& down : rows_.segments) {
    for (const auto& across : columns_.segments) {
      driver_.load_window(image, {top + down.source, rows_.step},
                          {left + across.source, columns_.step},
                          window.at({.row = down.position, .column = across.position}),
                          {shape.image, shape.channel, rows_.length_for(down, shape.row),
                           columns_.length_for(across, shape.column)},
                          has_zeros);
    }
  }
}

Index list_slots(const Axes& shape, const Axes& strides, Index slot_rows, Index slot_columns,
                 Index* table) {
  const Index columns = shape.column, column_stride = strides.column;
  const Index last_column = std::max<Index>(0, columns - slot_columns);
  Index count = 0;
  for (Index image = 0; image < shape.image; ++image) {
    for (Index row = 0; row < shape.row; row += slot_rows) {
      const Index start = offset_of({image, 0, std::min(row, shape.row - slot_rows)}, strides);
      for (Index column = 0; column < columns; column += slot_columns) {
        table[count++] = start + std::min(column, last_column) * column_stride;
      }
    }
  }
  return count;
}

}  // namespace convolt
