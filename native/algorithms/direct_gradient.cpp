// The weight gradient by direct summation, on the forward pass's register tiles with their roles
// exchanged: a slot is a weight, the sum runs over a block's outputs, and their gradient is the
// panel.
#include "algorithms/gradient.h"
#include "algorithms/window.h"

namespace convolt {
namespace {

class DirectGradient final : public GradientAlgorithm {
 public:
  DirectGradient(const Problem& problem, const Kernels& kernels, const GradientTiling& tiling,
                 const DirectTiling& form, double cycles)
      : GradientAlgorithm(problem, kernels, tiling, problem.taps(), cycles),
        form_(form),
        window_(*this, form, tiling.piece_channels()),
        taps_(window_.tap_offsets()) {
    const Index pixels = form.images.largest() * form.rows.largest() * form.columns.largest();
    gradient_panel_step_ = spread(pixels * panels_.panel_filters());
    inputs_ = workspace_.add(window_.bytes());
    gradients_ = workspace_.add(panels_.per_chunk * gradient_panel_step_ * element_bytes_);
    offsets_ = workspace_.add(pixels * sizeof(Index));
    slots_ = workspace_.add(2 * tiling.channels.largest() * problem.taps() * sizeof(Index));
  }

 private:
  bool sum(const GradientSources& sources, const Piece& piece, Index first, Index end,
           const View& sums, std::byte* workspace) const override {
    const Index size = piece.width * panels_.unit, slots = piece.depth * problem_.taps();
    const View window = array(workspace, inputs_, window_.strides());
    Index* offsets = reinterpret_cast<Index*>(workspace + offsets_);
    Index* input_slots = reinterpret_cast<Index*>(workspace + slots_);
    list_weights(piece, input_slots, input_slots + slots);
    TileJob job{.input = window.data,
                .weights = workspace + gradients_,

                .output = sums.data,
                .input_slots = input_slots,
                .output_slots = input_slots + slots,
                .offsets = offsets,
                .runs = 0,
                .singles = 0,
                .slots = slots,
                .width = piece.width,
                .output_step = 1,
                .panels = piece.panels,
                .input_panel_step = piece.channels_per_panel * window.strides.channel,
                .weight_panel_step = gradient_panel_step_,
                .bias_panel_step = 0,
                .output_panel_step = panel_size_};
    Axes listed;
    for (Index block = first; block < end && !interrupted(); ++block) {
      auto [corner, shape] = form_.block(block);
      if (shape != listed) {
        listed = shape;
        job.singles = list_slots(shape, window_.output_steps(), 1, 1, offsets);
      }
      const Axes strides{gradient_panel_step_, 1, shape.column * size, size};
      for (Index image = 0; image < shape.image; ++image) {
        load_panels(sources.gradient.at({corner.image + image, 0, corner.row, corner.column}),
                    piece, shape.row, shape.column,
                    array(workspace, gradients_, strides).at({.row = image * shape.row}));
      }
      corner.channel = piece.first_channel;
      shape.channel = piece.channels;
      window_.load(sources.input, corner, shape, window);
      multiply(job);
      job.epilogue.residual = sums.data;
    }
    return true;
  }

  // With a very large kernel, one block is too long to go without a look for an interruption.
  void multiply(TileJob job) const {
    constexpr Index kSlotsAtOnce = 1 << 16;  // a few milliseconds
    for (Index left = job.slots; left > 0 && !interrupted(); left -= job.slots) {
      job.slots = std::min(left, kSlotsAtOnce);
      kernels_.multiply(form_.lanes, job);
      job.input_slots += job.slots;
      job.output_slots += job.slots;
    }
  }

  // Neighbouring slots read neighbouring inputs. The sums are by channel and tap, as weights are.
  void list_weights(const Piece& piece, Index* input_slots, Index* output_slots) const {
    const Index taps = problem_.taps();
    for (Index channel = 0; channel < piece.depth; ++channel) {
      for (Index tap = 0; tap < taps; ++tap) {
        const Index offset = channel * taps + tap;
        const Index slot = form_.planar_window ? offset : tap * piece.depth + channel;
        input_slots[slot] = taps_[tap] + channel * window_.strides().channel;
        output_slots[slot] = offset * piece.width * panels_.unit;
      }
    }
  }

  void unpack_panel(const Piece& piece, Index panel, Index filters, const View& sums,
                    void* weights) const override {
    const Index size = piece.width * panels_.unit, columns = problem_.columns.taps;
    const WeightBlock block{{piece.first_filter + panel * size, piece.channel_in_group},
                            {filters, piece.depth, problem_.rows.taps, columns}};
    const Axes strides{panel_size_, problem_.taps() * size, columns * size, size};
    move_weights(Direction::unpacking, weights, block, {sums.data, accumulator_, strides});
  }

  const DirectTiling form_;
  const Window window_;
  const std::vector<Index> taps_;
  Index gradient_panel_step_;
  Index inputs_, gradients_, offsets_, slots_;  // byte offsets into a workspace
};

}  // namespace

GradientPointer make_gradient(const Problem& problem, const Kernels& kernels,
                              const GradientTiling& tiling, const DirectTiling& form,
                              double cycles) {
  return std::make_unique<DirectGradient>(problem, kernels, tiling, form, cycles);
}

}  // namespace convolt
