#include "algorithms/tiling.h"

namespace convolt {

Chunk Panels::chunk(Index index) const {
  if (chunks_span_groups()) {
    const Index first = index * per_chunk, panels = std::min(per_chunk, groups() - first);
    return {.first_panel = first,
            .panels = panels,
            .width = width,
            .first_filter = first * group_filters,
            .filters = std::min(panels * group_filters, filters - first * group_filters),
            .first_channel = first * group_channels,
            .channels = std::min(panels * group_channels, channels - first * group_channels),
            .channels_per_panel = group_channels};
  }
  const Index group = index / chunks_per_group(), whole = units() / width;
  // A group's narrower last panel is a chunk of its own.
  const Index first = std::min(index % chunks_per_group() * per_chunk, whole);
  const Index panels = first == whole ? 1 : std::min(per_chunk, whole - first);
  const Index first_filter = group * group_filters + first * panel_filters();
  const Index group_end = std::min((group + 1) * group_filters, filters);
  return {.first_panel = group * per_group() + first,
          .panels = panels,
          .width = first == whole ? units() % width : width,
          .first_filter = first_filter,
          .filters = std::min(panels * panel_filters(), group_end - first_filter),
          .first_channel = group * group_channels,
          .channels = std::min(group_channels, channels - group * group_channels),
          .channels_per_panel = 0};
}

}  // namespace convolt
