#include "bindings/gil.h"

#include <thread>

#include "platform/system.h"

namespace convolt {
namespace {

// The only one on which Python runs signal handlers.
std::atomic<unsigned long> main_thread = 0;

void note_main_thread() { main_thread = PyThread_get_thread_ident(); }

bool run_signal_handlers(void* state) {
  PyEval_RestoreThread(static_cast<PyThreadState*>(state));
  const bool raised = PyErr_CheckSignals() != 0;
  PyEval_SaveThread();
  return raised;
}

}  // namespace

void find_main_thread() {
  // Whichever thread imports this module, a pending call runs on the main one.
  const auto pending_call = [](void*) {
    note_main_thread();
    return 0;
  };
  Py_AddPendingCall(pending_call, nullptr);
  os::on_fork({.in_child = note_main_thread});
}

WithoutGil::WithoutGil(bool may_take_long) {
  if (may_take_long && PyThread_get_thread_ident() == main_thread) {
    check_.emplace(run_signal_handlers, state_);
  }
}

WithoutGil::~WithoutGil() {
  try {
    PyEval_RestoreThread(state_);
  } catch (...) {
    // At exit, Python before 3.14 ends a daemon thread by unwinding it, which would abort here.
    // Later versions make it wait, and so do we.
    while (true) std::this_thread::sleep_for(std::chrono::hours(1));
  }
}

}  // namespace convolt
