#include "routines/sampling.h"

#include <algorithm>
#include <cmath>

#include "kernels/instruction_sets.h"
#include "platform/threads.h"

namespace convolt {
namespace {

constexpr Index kMaxAxes = 3, kMaxAxisTaps = 4;
// Their taps stay in L1.
constexpr Index kPointsPerTask = 128;
constexpr double kCyclesToMakeTap = 12, kCyclesPerTap = 2;  // the second for each vector
// Far outside any image, and still exact as a whole number.
constexpr double kFarthest = 1e12;
constexpr Tap kWhole{0, 1};

// Keys's cubic with a = -0.75, as in ONNX and PyTorch.
double cubic_weight(double distance) {
  constexpr double a = -0.75;
  if (distance <= 1) return ((a + 2) * distance - (a + 3)) * distance * distance + 1;
  return a * (distance - 1) * (distance - 2) * (distance - 2);
}

// Writes the taps of one axis, and returns their end.
Tap* axis_taps(const PointSampling& job, double position, Index size, Index stride, Tap* taps) {
  const auto add = [&](Index index, double weight) {
    const Index source = segment_at(index, size, job.border).source;
    if (source != Segment::kConstant && weight != 0) *taps++ = {source * stride, weight};
  };
  if (std::isnan(position)) {
    add(0, position);
    return taps;
  }
  position = std::clamp(position, -kFarthest, kFarthest);
  const Index below = Index(position) - (Index(position) > position);
  const double fraction = position - below;
  if (job.interpolation == Interpolation::linear) {
    add(below, 1 - fraction);
    add(below + 1, fraction);
  } else if (job.interpolation == Interpolation::nearest) {
    add(below + (fraction > 0.5 || (fraction == 0.5 && below % 2 != 0)), 1);
  } else {
    for (int step = -1; step <= 2; ++step)
      add(below + step, cubic_weight(std::abs(step - fraction)));
  }
  return taps;
}

// Writes a tap for each combination of those along the axes, and returns their end.
template <class T>
Tap* point_taps(const PointSampling& job, const T* coordinates, double weight, Tap* taps) {
  taps[0] = {0, weight};
  Index count = 1, stride = job.channels;
  for (Index axis = Index(job.sizes.size()) - 1; axis >= 0; stride *= job.sizes[axis--]) {
    Tap along[kMaxAxisTaps];
    const Index found =
        axis_taps(job, coordinates[axis * job.points], job.sizes[axis], stride, along) - along;
    for (Index outer = found - 1; outer >= 0; --outer) {  // the first are overwritten last
      for (Index inner = 0; inner < count; ++inner) {
        taps[outer * count + inner] = {taps[inner].offset + along[outer].offset,
                                       taps[inner].weight * along[outer].weight};
      }
    }
    count *= found;
  }
  return taps + count;
}

template <class T>
void sample_all(const PointSampling& job, const Kernels& kernels, Index image_elements) {
  const Index axes = Index(job.sizes.size()), parts = divide_up(job.points, kPointsPerTask);
  const Index taps_per_point = Index{1} << (int(job.interpolation) * axes);
  const double cycles_per_tap =
      kCyclesToMakeTap + kCyclesPerTap * divide_up(job.channels, kernels.lanes);
  const TaskSet tasks{job.images * parts, cycles_per_tap * taps_per_point * job.images * job.points,
                      kPointsPerTask * taps_per_point * Index(sizeof(Tap))};
  run_tasks(tasks, [&](Index task, Workspace& workspace) {
    const Index image = task / parts, first = task % parts * kPointsPerTask;
    const Index count = std::min(kPointsPerTask, job.points - first);
    const T* coordinates = job.coordinates.as<const T>() + image * axes * job.points + first;
    const Index first_output = image * job.points + first;
    Tap* const taps = reinterpret_cast<Tap*>(workspace.data());
    Index starts[kPointsPerTask + 1] = {};
    for (Index point = 0; point < count; ++point) {
      const double weight = job.weights.data ? job.weights.as<const T>()[first_output + point] : 1;
      starts[point + 1] = point_taps(job, coordinates + point, weight, taps + starts[point]) - taps;
    }
    kernels.resample({.input = job.input.as<const T>() + image * image_elements,
                      .output = job.output.as<T>() + first_output * job.channels,
                      .row_taps = &kWhole,
                      .column_taps = taps,
                      .column_starts = starts,
                      .rows = 1,
                      .columns = count,
                      .channels = job.channels,
                      .output_step = job.channels,
                      .takes_max = false});
  });
}

// The taps of a region's bins along one axis. Samples that share an input share its tap.
struct Bins {
  Index count, size, stride;
  Tap* taps = nullptr;
  Index* starts = nullptr;

  Index bytes() const {
    return checked_product({count, size, sizeof(Tap)}) + (count + 1) * Index(sizeof(Index));
  }

  void place(std::byte* memory) {
    taps = reinterpret_cast<Tap*>(memory);
    starts = reinterpret_cast<Index*>(taps + count * size);
  }

  template <class T>
  void cut(T start, T length, Index given_samples) {
    const T bin_length = length / T(count);
    const double samples = given_samples ? given_samples : std::ceil(bin_length);
    starts[0] = 0;
    for (Index bin = 0; bin < count; ++bin) {
      starts[bin + 1] = starts[bin];
      const T bin_start = start + T(bin) * bin_length;
      // Of a huge bin, only the samples near the input are visited. They lie at least 0.5 apart.
      const bool is_huge = !given_samples && samples > 2 * size + 8;
      const double skipped = is_huge ? std::floor((-2 - bin_start) / bin_length * samples) : 0;
      const double first = std::max(skipped, 0.0), visited = is_huge ? 2 * size + 8 : samples;
      for (Index step = 0; step < visited && first + step < samples; ++step) {
        add_sample(bin, bin_start + T(first + step + 0.5) * bin_length / T(samples), 1 / samples);
      }
    }
  }

 private:
  void add_sample(Index bin, double position, double weight) {
    if (!(position >= -1 && position <= size)) return;
    position = std::clamp<double>(position, 0, size - 1);
    const Index below = Index(position);
    add_tap(bin, below, weight * (1 - (position - below)));
    if (position > below) add_tap(bin, below + 1, weight * (position - below));
  }

  void add_tap(Index bin, Index index, double weight) {
    for (Index tap = starts[bin + 1] - 1; tap >= starts[bin]; --tap) {
      if (taps[tap].offset != index * stride) continue;
      taps[tap].weight += weight;
      return;
    }
    taps[starts[bin + 1]++] = {index * stride, weight};
  }
};

// A task is one region. Its bins are summed with their channels last, and then transposed.
template <class T>
void align_all(const RoiAlignment& job, const Kernels& kernels) {
  const Bins row_bins{job.rows, job.height, job.width * job.channels};
  const Bins column_bins{job.columns, job.width, job.channels};
  const Axes shape{1, job.channels, job.rows, job.columns};
  const Index sums_bytes = round_up(elements(shape) * sizeof(T), kCacheLine);
  constexpr double kUsualTaps = 9;
  const TaskSet tasks{job.regions,
                      kUsualTaps * kCyclesPerTap * job.regions * elements(shape) / kernels.lanes,
                      sums_bytes + row_bins.bytes() + column_bins.bytes()};
  run_tasks(tasks, [&](Index region, Workspace& workspace) {
    Bins rows = row_bins, columns = column_bins;
    rows.place(workspace.data() + sums_bytes);
    columns.place(workspace.data() + sums_bytes + rows.bytes());
    const T* box = job.boxes.as<const T>() + 4 * region;
    columns.cut(box[0], box[2], job.samples);
    rows.cut(box[1], box[3], job.samples);
    // Another thread may have changed the index since it was checked.
    const Index image = std::clamp<Index>(job.image_indices.as<Index>()[region], 0, job.images - 1);
    T* const sums = reinterpret_cast<T*>(workspace.data());
    for (Index row = 0; row < job.rows; ++row) {
      kernels.resample({.input = job.input.as<const T>() + image * job.height * rows.stride,
                        .output = sums + row * job.columns * job.channels,
                        .row_taps = rows.taps + rows.starts[row],
                        .column_taps = columns.taps,
                        .column_starts = columns.starts,
                        .rows = rows.starts[row + 1] - rows.starts[row],
                        .columns = job.columns,
                        .channels = job.channels,
                        .output_step = job.channels,
                        .takes_max = false});
    }
    kernels.copy({sums, job.dtype, interleaved_strides(shape)},
                 {job.output.as<T>() + region * elements(shape), job.dtype, planar_strides(shape)},
                 shape);
  });
}

bool is_single(DType dtype) {
  require(dtype == DType::float32 || dtype == DType::float64, "samples are not floats");
  return dtype == DType::float32;
}

}  // namespace

void sample_points(const PointSampling& job, const InstructionSet& set) {
  const Index axes = Index(job.sizes.size());
  require(axes >= 1 && axes <= kMaxAxes, "sampling takes one to three spatial axes");
  Index image_elements = job.channels;
  for (const Index size : job.sizes) {
    require(size >= 1, "an image to sample is empty");
    image_elements = checked_product({image_elements, size});
  }
  check_dense(job.input, job.dtype, {job.images, image_elements}, Access::read);
  check_dense(job.coordinates, job.dtype, {job.images, axes, job.points}, Access::read);
  if (job.weights.data) check_dense(job.weights, job.dtype, {job.images, job.points}, Access::read);
  check_dense(job.output, job.dtype, {job.images, job.points, job.channels}, Access::write);
  const auto sample = is_single(job.dtype) ? sample_all<float> : sample_all<double>;
  sample(job, kernels_for(set, job.dtype), image_elements);
}

void align_regions(const RoiAlignment& job, const InstructionSet& set) {
  check_dense(job.input, job.dtype, {job.images, job.height, job.width, job.channels},
              Access::read);
  check_dense(job.boxes, job.dtype, {job.regions, 4}, Access::read);
  check_dense(job.image_indices, DType::int64, {job.regions}, Access::read);
  check_dense(job.output, job.dtype, {job.regions, job.channels, job.rows, job.columns},
              Access::write);
  require(job.samples >= 0, "the number of samples is negative");
  for (const Index image : std::span(job.image_indices.as<Index>(), job.regions)) {
    if (image >= 0 && image < job.images) continue;
    throw std::invalid_argument("a region lies in image " + std::to_string(image) +
                                ", expected 0 to " + std::to_string(job.images - 1));
  }
  const auto align = is_single(job.dtype) ? align_all<float> : align_all<double>;
  align(job, kernels_for(set, job.dtype));
}

}  // namespace convolt
