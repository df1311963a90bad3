// The weight gradient by Winograd's transforms. A tile of the output's gradient is the filter here,
// and the taps are the result, so F(4,3) forwards is F(3,4) on the same points. The products of all
// tiles are summed before they are transformed back.
#include <vector>

#include "algorithms/winograd_tiles.h"
#include "gradient/gradient.h"

namespace convolt {
namespace {

class WinogradGradient final : public WeightGradient {
 public:
  WinogradGradient(const Problem& problem, const Kernels& kernels, const GradientSchedule& schedule,
                   const WinogradSchedule& form, double cycles)
      : WeightGradient(problem, kernels, schedule, form.rows.taps * form.columns.taps, cycles),
        form_(form),
        tiles_(*this, form, schedule.piece_channels()),
        transforms_(kernels.winograd[form.points / 2 - 2]),
        points_(form.points * form.points),
        factor_panel_step_(form.tiles.largest() * panels_.panel_filters()),
        factor_point_step_(spread(panels_.per_chunk * factor_panel_step_)),
        product_panel_step_(schedule.channels.largest() * panels_.panel_filters()),
        product_point_step_(spread(panels_.per_chunk * product_panel_step_)),
        window_row_step_(spread(tiles_.run_columns() * panels_.panel_filters())),
        zeros_(panels_.panel_filters() * element_) {
    window_ = workspace_.add(panels_.per_chunk * form.rows.outputs * window_row_step_ * element_);
    factors_ = workspace_.add(points_ * factor_point_step_ * element_);
    products_ = workspace_.add(checked_product({points_, product_point_step_, element_}));
    for (Index tile = 0; tile < form.tiles.largest(); ++tile) {
      offsets_.push_back(tile * tiles_.tile_step());
    }
    for (Index channel = 0; channel < schedule.channels.largest(); ++channel) {
      input_slots_.push_back(channel);
      product_slots_.push_back(channel * panels_.panel_filters());
    }
  }

 private:
  // Transforming back magnifies the rounding of a long sum, so it is done after so many blocks.
  static constexpr Index kMostSummedBlocks = 32;

  bool sum(const GradientSources& sources, const Piece& piece, Index first, Index end,
           const View& sums, std::byte* workspace) const override {
    bool finite = true;
    for (Index start = first; start < end; start += kMostSummedBlocks) {
      for (Index block = start; block < std::min(end, start + kMostSummedBlocks); ++block) {
        if (interrupted()) return finite;
        tiles_.transform(sources.input, block, piece, piece.depth, workspace);
        const Index tiles = transform_gradient(sources.gradient, block, piece, workspace);
        multiply(piece, tiles, block > start, workspace);
      }
      finite &= transform_products(piece, sums, start > first, workspace);
    }
    return finite;
  }

  Index transform_gradient(const View& gradient, Index block, const Piece& piece,
                           std::byte* workspace) const {
    const Index size = piece.width * panels_.unit;
    const Index rows = form_.rows.outputs, columns = form_.columns.outputs;
    const View window =
        array(workspace, window_, {rows * window_row_step_, 1, window_row_step_, size});
    return tiles_.for_each_run(block, [&](const WinogradTiles::Run& run) {
      const Index length = run.tiles * columns;
      load_panels(gradient.at({run.image, 0, run.row, run.column})
                      .every(problem_.rows.dilation, problem_.columns.dilation),
                  piece, run.rows, run.columns, window);
      if (run.rows < rows) {
        kernels_.clear(window.at({.row = run.rows}), {piece.panels, size, rows - run.rows, length});
      }
      if (run.columns < length) {
        kernels_.clear(window.at({.column = run.columns}),
                       {piece.panels, size, run.rows, length - run.columns});
      }
      for (Index panel = 0; panel < piece.panels; ++panel) {
        const Index place = panel * factor_panel_step_ + run.slot * size;
        transforms_.weights({.taps = window.at({panel}).data,
                             .channels = run.tiles,
                             .row_taps = rows,
                             .column_taps = columns,
                             .filters = size,
                             .channel_step = columns * size,
                             .row_step = window_row_step_,
                             .transformed = array(workspace, factors_).shifted(place).data,
                             .point_step = factor_point_step_});
      }
    });
  }

  void multiply(const Piece& piece, Index tiles, bool continues, std::byte* workspace) const {
    for (Index point = 0; point < points_; ++point) {
      void* products = array(workspace, products_).shifted(point * product_point_step_).data;
      kernels_.multiply(
          Lanes::filters,
          {.input = tiles_.transformed(workspace, point).data,
           .weights = array(workspace, factors_).shifted(point * factor_point_step_).data,
           .bias = nullptr,
           .output = products,
           .addend = continues ? products : nullptr,
           .input_slots = input_slots_.data(),
           .output_slots = product_slots_.data(),
           .offsets = offsets_.data(),
           .runs = 0,
           .singles = tiles,
           .slots = piece.depth,
           .width = piece.width,
           .output_step = 1,
           .panels = piece.panels,
           .input_panel_step = piece.channels_per_panel,
           .weight_panel_step = factor_panel_step_,
           .bias_panel_step = 0,
           .output_panel_step = product_panel_step_});
    }
  }

  // The channels lie side by side, as the tiles of a row do in the forward pass.
  View taps(const Piece& piece, const View& sums) const {
    const Index size = piece.width * panels_.unit, channel = form_.columns.taps * size;
    return {sums.data, type_, {panel_size_, channel, piece.depth * channel, size}};
  }

  bool transform_products(const Piece& piece, const View& sums, bool continues,
                          std::byte* workspace) const {
    bool finite = true;
    for (Index panel = 0; panel < piece.panels; ++panel) {
      const View to = taps(piece, sums).at({panel});
      finite &= transforms_.output(
          {.space = to.data,
           .row_step = to.strides.row,
           .column_step = to.strides.column,
           .transformed = array(workspace, products_).shifted(panel * product_panel_step_).data,
           .point_step = product_point_step_,
           .tile_step = panels_.panel_filters(),
           .tiles = piece.depth,
           .channels = to.strides.column,
           .tile_columns = form_.columns.taps,
           .tile_rows = form_.rows.taps,
           .rows = form_.rows.taps,
           .columns = piece.depth * form_.columns.taps,
           .bias = zeros_.data(),
           .addend = continues ? to.data : nullptr});
    }
    return finite;
  }

  void unpack(const Piece& piece, const View& sums, void* weights) const override {
    const Index size = piece.width * panels_.unit;
    for (Index panel = 0; panel < piece.panels; ++panel) {
      tiles_.move_taps(Direction::unpacking, weights, piece.first_filter + panel * size,
                       std::min(size, piece.filters - panel * size),
                       piece.first_channel + panel * piece.channels_per_panel, piece.depth,
                       taps(piece, sums).at({panel}));
    }
  }

  const WinogradSchedule form_;
  const WinogradTiles tiles_;
  const Kernels::Winograd& transforms_;
  const Index points_;
  // Factors are the transformed gradient, by point, panel, tile and filter. Products are by point,
  // panel, channel and filter.
  const Index factor_panel_step_, factor_point_step_, product_panel_step_, product_point_step_;
  const Index window_row_step_;
  const std::vector<std::byte> zeros_;
  std::vector<Index> offsets_, input_slots_, product_slots_;
  Index window_, factors_, products_;  // byte offsets into a workspace
};

}  // namespace

GradientPointer make_gradient(const Problem& problem, const Kernels& kernels,
                              const GradientSchedule& schedule, const WinogradSchedule& form,
                              double cycles) {
  return std::make_unique<WinogradGradient>(problem, kernels, schedule, form, cycles);
}

}  // namespace convolt
