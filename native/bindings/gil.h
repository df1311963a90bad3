// Running without the GIL, while Ctrl-C still works.
#pragma once

#include <optional>

#include "bindings/bindings.h"
#include "platform/interrupt.h"

namespace convolt {

// Call it once, when the module is imported.
void find_main_thread();

// Releases the GIL while it lives. On the main thread, signal handlers still get their turn. One
// that raises interrupts the work, and its exception then stays set.
class WithoutGil {
 public:
  // A tiny call would notice the check for signals.
  explicit WithoutGil(bool may_take_long = true);
  WithoutGil(const WithoutGil&) = delete;
  ~WithoutGil();

 private:
  PyThreadState* state_ = PyEval_SaveThread();
  std::optional<InterruptCheck> check_;
};

}  // namespace convolt
