#include "platform/interrupt.h"

#include <utility>

#include "platform/float_mode.h"
#include "platform/system.h"

namespace convolt {
namespace {

struct ThreadChecks {
  InterruptCheck* own = nullptr;
  const InterruptCheck* followed = nullptr;
};
thread_local ThreadChecks checks;

}  // namespace

InterruptCheck::InterruptCheck(bool (*should_stop)(void*), void* context)
    : should_stop_(should_stop), context_(context), outer_(std::exchange(checks.own, this)) {}

InterruptCheck::~InterruptCheck() { checks.own = outer_; }

InterruptCheck* InterruptCheck::current() { return checks.own; }

void InterruptCheck::follow(const InterruptCheck* check) { checks.followed = check; }

void InterruptCheck::ask_if_due() {
  const std::int64_t now = os::coarse_nanoseconds();  // cheap, since every task asks
  if (due_ == 0) due_ = now + kPeriod.count();
  if (now < due_ || has_stopped()) return;
  const FloatMode mode(Subnormals::keep);  // the answer comes from the host's code
  stopped_ = should_stop_(context_);
  due_ = os::coarse_nanoseconds() + kPeriod.count();
}

bool interrupted() {
  const auto [own, followed] = checks;
  if (!own) return followed && followed->has_stopped();
  own->ask_if_due();
  return own->has_stopped();
}

}  // namespace convolt
