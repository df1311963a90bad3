// Lets the host stop long work, as Ctrl-C does in Python.
#pragma once

#include <atomic>
#include <chrono>

#include "platform/sizes.h"

namespace convolt {

// What Team::run throws when the host has stopped it. Some tasks are then not done.
struct Interrupted {};

// While it lives, long work of the thread that made it calls `should_stop` now and then. Only that
// thread calls it, between tasks or while it waits, and the other threads carry on meanwhile.
class alignas(kCacheLine) InterruptCheck {
 public:
  // Soon enough to feel instant, and rare enough that an answer may take a few milliseconds.
  static constexpr std::chrono::nanoseconds kPeriod = std::chrono::milliseconds(100);

  InterruptCheck(bool (*should_stop)(void*), void* context);
  InterruptCheck(const InterruptCheck&) = delete;
  ~InterruptCheck();

  // The one that the calling thread has made, or null.
  static InterruptCheck* current();
  // Makes `interrupted()` on a helper thread report another thread's check. Null ends that.
  static void follow(const InterruptCheck*);

  bool has_stopped() const { return stopped_.load(std::memory_order_relaxed); }
  void ask_if_due();

 private:
  bool (*should_stop_)(void*);
  void* context_;
  InterruptCheck* outer_;
  std::int64_t due_ = 0;  // in nanoseconds
  std::atomic<bool> stopped_ = false;
};

// Whether this thread's tasks are to be dropped. A task that may take long asks now and then.
bool interrupted();

}  // namespace convolt
