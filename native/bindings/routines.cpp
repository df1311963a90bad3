// suppress, sample_points and align_regions.
#include <nanobind/stl/array.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>

#include "bindings/arrays.h"
#include "bindings/gil.h"
#include "kernels/instruction_sets.h"
#include "routines/sampling.h"
#include "routines/suppression.h"

namespace convolt {
namespace {

using namespace nb::literals;

void run_suppression(nb::handle boxes, nb::handle scores, nb::handle kept, nb::handle kept_counts,
                     DType dtype, std::array<Index, 3> shape, Index max_kept, double max_overlap,
                     std::optional<double> min_score, std::optional<double> distance_power) {
  const BorrowedArray arrays[] = {BorrowedArray(boxes), BorrowedArray(scores), BorrowedArray(kept),
                                  BorrowedArray(kept_counts)};
  const WithoutGil unlocked;
  suppress({dtype, shape[0], shape[1], shape[2], arrays[0].buffer(), arrays[1].buffer(), max_kept,
            max_overlap, min_score, distance_power, arrays[2].buffer(), arrays[3].buffer()});
}

void run_sampling(nb::handle x, nb::handle coordinates, nb::handle weights, nb::handle out,
                  DType dtype, Sizes sizes, std::array<Index, 3> out_shape,
                  Interpolation interpolation, Border border, const std::string& set) {
  const BorrowedArray arrays[] = {BorrowedArray(x), BorrowedArray(coordinates),
                                  BorrowedArray(weights), BorrowedArray(out)};
  const auto [images, points, channels] = out_shape;
  const InstructionSet& chosen = instruction_set(set);
  const WithoutGil unlocked;
  sample_points({dtype, images, channels, points, std::move(sizes), interpolation, border,
                 arrays[0].buffer(), arrays[1].buffer(), arrays[2].buffer(), arrays[3].buffer()},
                chosen);
}

void run_alignment(nb::handle x, nb::handle boxes, nb::handle image_indices, nb::handle out,
                   DType dtype, std::array<Index, 4> x_shape, Index regions,
                   std::array<Index, 2> bins, Index samples, const std::string& set) {
  const BorrowedArray arrays[] = {BorrowedArray(x), BorrowedArray(boxes),
                                  BorrowedArray(image_indices), BorrowedArray(out)};
  const auto [images, height, width, channels] = x_shape;
  const InstructionSet& chosen = instruction_set(set);
  const WithoutGil unlocked;
  align_regions({dtype, images, height, width, channels, regions, bins[0], bins[1], samples,
                 arrays[0].buffer(), arrays[1].buffer(), arrays[2].buffer(), arrays[3].buffer()},
                chosen);
}

}  // namespace

void bind_routines(nb::module_& module) {
  nb::enum_<Interpolation>(module, "Interpolation")
      .value("nearest", Interpolation::nearest)
      .value("linear", Interpolation::linear)
      .value("cubic", Interpolation::cubic);

  module.def("suppress", run_suppression, "boxes"_a, "scores"_a, "kept"_a, "kept_counts"_a,
             nb::kw_only(), "dtype"_a, "shape"_a, "max_kept"_a, "max_overlap"_a,
             "min_score"_a.none(), "distance_power"_a.none());
  module.def("sample_points", run_sampling, "x"_a, "coordinates"_a, "weights"_a.none(), "out"_a,
             nb::kw_only(), "dtype"_a, "sizes"_a, "out_shape"_a, "interpolation"_a, "border"_a,
             "instruction_set"_a);
  module.def("align_regions", run_alignment, "x"_a, "boxes"_a, "image_indices"_a, "out"_a,
             nb::kw_only(), "dtype"_a, "x_shape"_a, "regions"_a, "bins"_a, "samples"_a,
             "instruction_set"_a);
}

}  // namespace convolt
