#include "routines/suppression.h"

#include <algorithm>
#include <cmath>

#include "platform/threads.h"

namespace convolt {
namespace {

// Narrower strips would cost more to visit than their boxes do to compare.
constexpr Index kBoxesPerStrip = 32;
// Mostly those of ranking it.
constexpr double kCyclesPerBox = 40;

template <class T>
struct Box {
  T left, top, right, bottom;

  T area() const { return (right - left) * (bottom - top); }
  bool can_overlap() const { return right > left && bottom > top && std::isfinite(area()); }
};

template <class T>
struct Candidate {
  T score;
  Index index;

  bool operator<(const Candidate& other) const {
    return score < other.score || (score == other.score && index > other.index);
  }
};

// The squared distance of the centres, over the squared diagonal of a box around both.
template <class T>
T relative_distance(const Box<T>& a, const Box<T>& b) {
  const T across = (a.left + a.right - b.left - b.right) / 2;
  const T down = (a.top + a.bottom - b.top - b.bottom) / 2;
  const T width = std::max(a.right, b.right) - std::min(a.left, b.left);
  const T height = std::max(a.bottom, b.bottom) - std::min(a.top, b.top);
  return (across * across + down * down) / (width * width + height * height);
}

template <class T>
bool overlaps(const Box<T>& a, const Box<T>& b, const Suppression& rules) {
  const T width = std::max(std::min(a.right, b.right) - std::max(a.left, b.left), T(0));
  const T height = std::max(std::min(a.bottom, b.bottom) - std::max(a.top, b.top), T(0));
  const T shared = width * height, overlap = shared / (a.area() + b.area() - shared);
  if (!(overlap > T(rules.max_overlap))) return false;
  if (!rules.distance_power) return true;
  return overlap - std::pow(relative_distance(a, b), *rules.distance_power) > rules.max_overlap;
}

// The boxes that are kept so far, in vertical strips by their left side. A candidate then meets
// only its neighbours, also where a model has moved each class to a place of its own.
template <class T>
class KeptBoxes {
 public:
  static Index bytes(Index count) {
    return count * sizeof(Box<T>) + 2 * strips_for(count) * sizeof(Index);
  }

  KeptBoxes(const Box<T>* all, std::span<const Candidate<T>> candidates, std::byte* memory)
      : strips_(strips_for(candidates.size())),
        starts_(reinterpret_cast<Index*>(memory)),
        ends_(starts_ + strips_),
        boxes_(reinterpret_cast<Box<T>*>(ends_ + strips_)) {
    double last_left = -HUGE_VAL;
    for (const auto& one : candidates) {
      if (!all[one.index].can_overlap()) continue;
      first_left_ = std::min<double>(first_left_, all[one.index].left);
      last_left = std::max<double>(last_left, all[one.index].left);
    }
    strips_per_unit_ = strips_ / (last_left - first_left_);
    std::fill_n(ends_, strips_, 0);
    for (const auto& one : candidates) ++ends_[strip_at(all[one.index].left)];
    for (Index strip = 0, start = 0; strip < strips_; ++strip) {
      starts_[strip] = start;
      start += std::exchange(ends_[strip], start);
    }
  }

  bool suppress(const Box<T>& box, const Suppression& rules) const {
    // A kept box that overlaps this one enough is no wider than this.
    const double width = double(box.right) - box.left;
    const double reach = kRoundingRoom * std::min(widest_, width / rules.max_overlap);
    for (Index strip = strip_at(box.left - reach), last = strip_at(box.right); strip <= last;
         ++strip) {
      const auto hits = [&](const Box<T>& kept) { return overlaps(box, kept, rules); };
      if (std::any_of(boxes_ + starts_[strip], boxes_ + ends_[strip], hits)) return true;
    }
    return false;
  }

  void add(const Box<T>& box) {
    boxes_[ends_[strip_at(box.left)]++] = box;
    widest_ = std::max(widest_, double(box.right) - box.left);
  }

 private:
  static constexpr double kRoundingRoom = 1.001;

  static Index strips_for(Index count) { return 1 + count / kBoxesPerStrip; }

  Index strip_at(double position) const {
    const double strip = (position - first_left_) * strips_per_unit_;
    return strip > 0 ? Index(std::min<double>(strip, strips_ - 1)) : 0;  // also for a NaN
  }

  const Index strips_;
  Index *const starts_, *const ends_;
  Box<T>* const boxes_;
  double first_left_ = HUGE_VAL, strips_per_unit_ = 0, widest_ = 0;
};

// A task is one class of one image.
template <class T>
void suppress_class(const Suppression& job, Index task, Workspace& workspace) {
  const auto* boxes = job.boxes.as<const Box<T>>() + task / job.classes * job.count;
  const T* scores = job.scores.as<const T>() + task * job.count;
  Index* kept = job.kept.as<Index>() + task * job.max_kept;

  auto* const first = reinterpret_cast<Candidate<T>*>(workspace.data());
  Candidate<T>* end = first;
  for (Index index = 0; index < job.count; ++index) {
    const T score = scores[index];
    if (job.min_score ? score > T(*job.min_score) : !std::isnan(score)) *end++ = {score, index};
  }
  KeptBoxes<T> neighbours(boxes, {first, end}, reinterpret_cast<std::byte*>(end));
  std::make_heap(first, end);  // often only the best few are ever ranked
  Index count = 0;
  while (end != first && count < job.max_kept) {
    if ((end - first) % 256 == 0 && interrupted()) break;
    std::pop_heap(first, end--);
    const Box<T>& box = boxes[end->index];
    if (box.can_overlap()) {
      if (neighbours.suppress(box, job)) continue;
      neighbours.add(box);
    }
    kept[count++] = end->index;
  }
  job.kept_counts.as<Index>()[task] = count;
}

template <class T>
void suppress_all(const Suppression& job) {
  const Index count = job.images * job.classes;
  const Index bytes = job.count * sizeof(Candidate<T>) + KeptBoxes<T>::bytes(job.count);
  const TaskSet tasks{count, kCyclesPerBox * count * job.count, bytes, Subnormals::keep};
  run_tasks(tasks, [&](Index task, Workspace& space) { suppress_class<T>(job, task, space); });
}

}  // namespace

void suppress(const Suppression& job) {
  require(job.dtype == DType::float32 || job.dtype == DType::float64, "boxes are not floats");
  require(job.max_overlap >= 0, "the largest overlap is negative");
  check_dense(job.boxes, job.dtype, {job.images, job.count, 4}, Access::read);
  check_dense(job.scores, job.dtype, {job.images, job.classes, job.count}, Access::read);
  check_dense(job.kept, DType::int64, {job.images, job.classes, job.max_kept}, Access::write);
  check_dense(job.kept_counts, DType::int64, {job.images, job.classes}, Access::write);
  if (job.dtype == DType::float32) return suppress_all<float>(job);
  suppress_all<double>(job);
}

}  // namespace convolt
