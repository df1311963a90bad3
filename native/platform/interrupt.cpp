#include "platform/interrupt.h"

#include <time.h>

#include <utility>

#include "platform/float_mode.h"

namespace convolt {
namespace {

struct ThreadChecks {
  InterruptCheck* own = nullptr;
  const InterruptCheck* followed = nullptr;
};
thread_local ThreadChecks checks;

// It is read for every task, so a clock that is cheap beats one that is precise.
std::int64_t coarse_nanoseconds() {
  timespec time;
#if defined(CLOCK_MONOTONIC_COARSE)
  clock_gettime(CLOCK_MONOTONIC_COARSE, &time);
#else
  clock_gettime(CLOCK_MONOTONIC, &time);
#endif
  return time.tv_sec * std::int64_t{1'000'000'000} + time.tv_nsec;
}

}  // namespace

InterruptCheck::InterruptCheck(bool (*should_stop)(void*), void* context)
    : should_stop_(should_stop), context_(context), outer_(std::exchange(checks.own, this)) {}

InterruptCheck::~InterruptCheck() { checks.own = outer_; }

InterruptCheck* InterruptCheck::current() { return checks.own; }

void InterruptCheck::follow(const InterruptCheck* check) { checks.followed = check; }

void InterruptCheck::ask_if_due() {
  const std::int64_t now = coarse_nanoseconds();
  if (due_ == 0) due_ = now + kPeriod.count();
  if (now < due_ || has_stopped()) return;
  const FloatMode mode(Subnormals::keep);  // the answer comes from the host's code
  stopped_ = should_stop_(context_);
  due_ = coarse_nanoseconds() + kPeriod.count();
}

bool interrupted() {
  const auto [own, followed] = checks;
  if (!own) return followed && followed->has_stopped();
  own->ask_if_due();
  return own->has_stopped();
}

}  // namespace convolt
