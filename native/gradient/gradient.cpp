#include "gradient/gradient.h"

#include <atomic>

namespace convolt {

WeightGradient::WeightGradient(const Problem& problem, const Kernels& kernels,
                               const GradientSchedule& schedule, Index taps, double cycles)
    : Driver(problem, kernels, cycles),
      schedule_(schedule),
      panel_size_(checked_product({schedule.channels.largest(), taps, panels_.panel_filters()})),
      piece_size_(checked_product({panels_.per_chunk, panel_size_})),
      sums_(workspace_.add(schedule.blocks.parts > 1 ? 0 : piece_size_ * element_)) {}

WeightGradient::Piece WeightGradient::piece(Index index) const {
  const Split& channels = schedule_.channels;
  const Index part = index % channels.parts;
  Piece found{panels_.chunk(index / channels.parts), channels.start(part), channels.size(part)};
  if (channels.parts > 1) {  // the last merged group may be short
    found.first_channel += found.channel_in_group;
    found.channels = std::clamp<Index>(found.channels - found.channel_in_group, 0, found.depth);
  }
  return found;
}

bool WeightGradient::run(const GradientSources& sources, void* weights) const {
  const Split& blocks = schedule_.blocks;
  const Index pieces = schedule_.pieces(), parts = blocks.parts, size = pieces * piece_size_;
  const Memory memory(parts > 1 ? checked_product({parts, size, element_}) : 0);
  const View totals = array(memory.data(), 0);
  std::atomic<bool> finite = true;
  with_workspaces(parts * pieces, cycles_, workspace_bytes(), [&](Tasks& tasks, std::byte* space) {
    for (Index task; tasks.next(task);) {
      const Piece own = piece(task % pieces);
      const Index part = task / pieces;
      const View sums = parts > 1 ? totals.shifted(task * piece_size_) : array(space, sums_);
      if (own.channels == 0) continue;
      if (!sum(sources, own, blocks.start(part), blocks.start(part + 1), sums, space)) {
        finite = false;
      }
      if (parts == 1) unpack(own, sums, weights);
    }
  });
  if (parts == 1 || !finite) return finite;

  // A slice of the first part stays in the first cache while the others are added to it.
  const Split slices = Split::into(size, kernels_.lanes, 1024);
  const double cycles = double(size) * element_ / 8;
  with_workspaces(slices.parts, parts * cycles, 0, [&](Tasks& tasks, std::byte*) {
    for (Index task; tasks.next(task);) {
      const auto slice = [&](Index part) {
        return Rows{totals.shifted(part * size + slices.start(task)).data, 0, false};
      };
      for (Index part = 1; part < parts; ++part) {
        kernels_.map({Function::add, slice(0), slice(part), slice(0), 1, slices.size(task)});
      }
    }
  });
  with_workspaces(pieces, cycles, 0, [&](Tasks& tasks, std::byte*) {
    for (Index task; tasks.next(task);) {
      const Piece own = piece(task);
      if (own.channels) unpack(own, totals.shifted(task * piece_size_), weights);
    }
  });
  return true;
}

void WeightGradient::load_panels(const View& gradient, const Piece& piece, Index rows,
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
