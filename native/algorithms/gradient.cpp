#include "algorithms/gradient.h"

namespace convolt {

GradientAlgorithm::GradientAlgorithm(const Problem& problem, const Kernels& kernels,
                                     const GradientTiling& tiling, Index taps, double cycles)
    : Driver(problem, kernels, cycles),
      tiling_(tiling),
      panel_size_(checked_product({tiling.channels.largest(), taps, panels_.panel_filters()})),
      piece_size_(checked_product({panels_.per_chunk, panel_size_})),
      sums_(workspace_.add(tiling.blocks.parts > 1 ? 0 : piece_size_ * element_bytes_)) {}

GradientAlgorithm::Piece GradientAlgorithm::piece(Index index) const {
  const Split& channels = tiling_.channels;
  const Index part = index % channels.parts;
  Piece found{panels_.chunk(index / channels.parts), channels.start(part), channels.size(part)};
  if (channels.parts > 1) {  // the last merged group may be short
    found.first_channel += found.channel_in_group;
    found.channels = std::clamp<Index>(found.channels - found.channel_in_group, 0, found.depth);
  }
  return found;
}

Index GradientAlgorithm::partial_sum_bytes() const {
  if (tiling_.blocks.parts == 1) return 0;
  return checked_product({task_count(), piece_size_, element_bytes_});
}

void GradientAlgorithm::run_task(GradientOperands& operands, Index task,
                                 Workspace& workspace) const {
  const Split& blocks = tiling_.blocks;
  const Piece own = piece(task % pieces_);
  if (own.channels == 0) return;
  const Index part = task / pieces_;
  const bool is_only_part = blocks.parts == 1;
  const View sums = is_only_part
                        ? array(workspace.data(), sums_)
                        : array(operands.partial_sums.data(), 0).shifted(task * piece_size_);
  const bool finite = sum(operands.sources, own, blocks.start(part), blocks.start(part + 1), sums,
                          workspace.data());
  if (!finite) operands.finite = false;
  if (is_only_part) unpack(own, sums, operands.weights);
}

Range GradientAlgorithm::filters_of(Index task) const {
  const Piece own = piece(task % pieces_);
  return Range::starting_at(own.first_filter, own.filters);
}

void GradientAlgorithm::add_partial_sums(const GradientOperands& operands, Team& team) const {
  const Index parts = tiling_.blocks.parts, size = pieces_ * piece_size_;
  if (parts == 1) return;
  const View totals = array(operands.partial_sums.data(), 0);
  // A slice of the first part stays in L1 while the others are added to it.
  const Split slices = Split::into(size, kernels_.lanes, 1024);
  const double part_cycles = double(size) * element_bytes_ / 8;
  team.run(task_set(slices.parts, parts * part_cycles, 0), [&](Index task, Workspace&) {
    const auto slice = [&](Index part) {
      return Rows{totals.shifted(part * size + slices.start(task)).data, 0, false};
    };
    for (Index part = 1; part < parts; ++part) {
      kernels_.map({Function::add, slice(0), slice(part), slice(0), 1, slices.size(task)});
    }
  });
  team.run(task_set(pieces_, part_cycles, 0), [&](Index task, Workspace&) {
    const Piece own = piece(task);
    if (own.channels > 0) unpack(own, totals.shifted(task * piece_size_), operands.weights);
  });
}

void GradientAlgorithm::unpack(const Piece& piece, const View& sums, void* weights) const {
  const Index size = piece.width * panels_.unit;
  for (Index panel = 0; panel < piece.panels; ++panel) {
    const Index filters = std::min(size, piece.filters - panel * size);
    unpack_panel(piece, panel, filters, sums.shifted(panel * panel_size_), weights);
  }
}

void GradientAlgorithm::load_panels(const View& gradient, const Piece& piece, Index rows,
                                    Index columns, const View& panels) const {
  const Index size = panels.strides.column, whole = piece.filters / size;
  View from = gradient.at({0, piece.first_filter});
  from.strides.image = size * from.strides.channel;
  kernels_.copy(from, panels, {whole, size, rows, columns});
  if (const Index rest = piece.filters % size) {
    kernels_.clear(panels.at({whole}), {1, size, rows, columns});
    kernels_.copy(from.at({whole}), panels.at({whole}), {1, rest, rows, columns});
  }
}

}  // namespace convolt
