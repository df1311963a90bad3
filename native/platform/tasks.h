// Work as those who have it describe it: numbered tasks, and no word of threads.
#pragma once

#include <new>
#include <type_traits>
#include <utility>

#include "platform/float_mode.h"
#include "platform/sizes.h"

namespace convolt {

// Tasks from 0 to `count`, which may run in any order and at the same time.
struct TaskSet {
  Index count = 0;
  double cycles = 0;          // an estimate for all of them, on one core
  Index workspace_bytes = 0;  // that a task needs
  Subnormals subnormals = Subnormals::flush;
};

// One thread's scratch memory for one task set. Each task finds it as the thread's last task of
// that set left it, so neighbouring tasks can share a copied or transformed input.
class Workspace {
 public:
  explicit Workspace(std::byte* data) : data_(data) {}
  Workspace(const Workspace&) = delete;

  // Aligned to a cache line, and uninitialised for the first task.
  std::byte* data() const { return data_; }

  // The tasks' record of what `data()` holds. The first task makes it from the arguments.
  template <class State, class... Arguments>
  State& state(Arguments&&... arguments) {
    static_assert(sizeof(State) <= sizeof storage_ && std::is_trivially_destructible_v<State>);
    if (!state_) state_ = new (storage_) State{std::forward<Arguments>(arguments)...};
    return *static_cast<State*>(state_);
  }

 private:
  std::byte* data_;
  void* state_ = nullptr;
  alignas(std::max_align_t) std::byte storage_[512];
};

// Refers to a callable that runs one task: body(Index task, Workspace&). It must not throw.
class TaskFunction {
 public:
  template <class Body>
  TaskFunction(const Body& body)
      : body_(&body), call_([](const void* erased, Index task, Workspace& workspace) {
          (*static_cast<const Body*>(erased))(task, workspace);
        }) {}

  void operator()(Index task, Workspace& workspace) const { call_(body_, task, workspace); }

 private:
  const void* body_;
  void (*call_)(const void*, Index, Workspace&);
};

}  // namespace convolt
