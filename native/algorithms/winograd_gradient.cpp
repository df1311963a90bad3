// The weight gradient by Winograd's transforms. A tile of the output's gradient is the filter here,
// and the taps are the result, so F(4,3) forwards is F(3,4) on the same points. The products of all
// tiles are summed before they are transformed back.
#include <vector>

#include "algorithms/gradient.h"
#include "algorithms/winograd_tiles.h"

namespace convolt {
namespace {

class WinogradGradient final : public GradientAlgorithm {
 public:
  WinogradGradient(const Problem& problem, const Kernels& kernels, const GradientTiling& tiling,
                   const WinogradTiling& form, double cycles)
      : GradientAlgorithm(problem, kernels, tiling, form.rows.taps * form.columns.taps, cycles),
        form_(form),
        tiles_(*this, form, tiling.piece_channels()),
        transforms_(kernels.winograd[winograd_index(form.points)]),
        points_(form.points * form.points),
        factor_panel_step_(form.tiles.largest() * panels_.panel_filters()),
        factor_point_step_(spread(panels_.per_chunk * factor_panel_step_)),
        product_panel_step_(tiling.channels.largest() * panels_.panel_filters()),
        product_point_step_(spread(panels_.per_chunk * product_panel_step_)),
        window_row_step_(spread(tiles_.run_columns() * panels_.panel_filters())),
        zeros_(panels_.panel_filters() * element_bytes_) {
    window_ =
        workspace_.add(panels_.per_chunk * form.rows.outputs * window_row_step_ * element_bytes_);
    factors_ = workspace_.add(points_ * factor_point_step_ * element_bytes_);
    products_ = workspace_.add(checked_product({points_, product_point_step_, element_bytes_}));
    for (Index tile = 0; tile < form.tiles.largest(); ++tile) {
      offsets_.push_back(tile * tiles_.tile_step());
    }
    for (Index channel = 0; channel < tiling.channels.largest(); ++channel) {
      input_slots_.push_back(channel);
      product_slots_.push_back(channel * panels_.panel_filters());
    }
  }

 private:
  // Transforming back magnifies the rounding of a long sum, so it is done after so many blocks.
  static constexpr Index kMaxSummedBlocks = 32;

  bool sum(const GradientSources& sources, const Piece& piece, Index first, Index end,
           const View& sums, std::byte* workspace) const override {
    bool finite = true;
    for (Index start = first; start < end; start += kMaxSummedBlocks) {
      for (Index block = start; block < std::min(end, start + kMaxSummedBlocks); ++block) {
        if (interrupted()) return finite;
        tiles_.transform(sources.input, form_.tiles.range(block), piece, piece.depth, workspace);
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
    return tiles_.for_each_run(form_.tiles.range(block), [&](const WinogradTiles::Run& run) {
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
        const Index offset = panel * factor_panel_step_ + run.slot * size;
        transforms_.weights({.taps = window.at({panel}).data,
                             .channels = run.tiles,
                             .row_taps = rows,
                             .column_taps = columns,
                             .filters = size,
                             .channel_step = columns * size,
                             .row_step = window_row_step_,
                             .transformed = array(workspace, factors_).shifted(offset).data,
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
           .output = products,
           .epilogue = {.residual = continues ? products : nullptr},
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
    return {sums.data, accumulator_, {panel_size_, channel, piece.depth * channel, size}};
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
           .epilogue = {.bias = zeros_.data(), .residual = continues ? to.data : nullptr}});
    }
    return finite;
  }

  void unpack_panel(const Piece& piece, Index panel, Index filters, const View& sums,
                    void* weights) const override {
    const Index first_filter = piece.first_filter + panel * piece.width * panels_.unit;
    const Index first_channel = piece.first_channel + panel * piece.channels_per_panel;
    tiles_.move_taps(Direction::unpacking, weights, first_filter, filters, first_channel,
                     piece.depth, taps(piece, sums));
  }

  const WinogradTiling form_;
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
                              const GradientTiling& tiling, const WinogradTiling& form,
                              double cycles) {
  return std::make_unique<WinogradGradient>(problem, kernels, tiling, form, cycles);
}

}  // namespace convolt
