// How a leader and its helper threads share one task set after another.
#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <vector>

#include "platform/interrupt.h"
#include "platform/tasks.h"

namespace convolt {

// A task set with all that a thread needs to join in.
struct SharedTasks {
  TaskSet set;
  TaskFunction function;
  int threads;
  std::byte* workspaces;
  Index workspace_step;
  const InterruptCheck* interrupt_check;  // the leader's, or null
};

// Runs all tasks on the calling thread.
void run_alone(const SharedTasks&);

// Thread 0 is the leader, which calls `run`. Each of the others is a helper, which sits in `serve`.
//
// A thread first takes its own range of consecutive tasks, which keeps its caches warm from task to
// task and from layer to layer. Then it steals from the far end of the other ranges. There is no
// barrier: the leader waits for tasks that were begun, and never for a helper to arrive.
class ThreadGroup {
 public:
  // A helper that has nothing to do spins for so long, and then sleeps.
  ThreadGroup(int threads, std::chrono::microseconds helper_spin_time);

  int size() const { return int(members_.size()); }

  class Member;
  // Makes room for one more helper, or takes the last one's away. Not during `run`.
  Member& add_member();
  void remove_member() { members_.pop_back(); }
  Member& member(int thread) { return *members_[thread]; }

  // Returns when all tasks are done or dropped.
  void run(const SharedTasks&);
  // Joins in every `run`, and returns after `dismiss_helpers`.
  void serve(Member&);
  void dismiss_helpers();

 private:
  // Where one thread waits for another.
  class Waiter {
   public:
    // A waiter that yields offers its core to any other thread that wants it.
    template <class Ready>
    void wait(std::chrono::microseconds spin_time, bool yields, const Ready&);
    void wake();

   private:
    std::mutex mutex_;
    std::condition_variable alarm_;
    std::atomic<bool> asleep_ = false;
  };

  void split_tasks(const SharedTasks&);
  void work(int thread);

  const std::chrono::microseconds helper_spin_time_;
  std::vector<std::unique_ptr<Member>> members_;
  const SharedTasks* current_ = nullptr;
  Waiter leader_waiter_;
};

// Aligned to two cache lines, since CPUs prefetch them in pairs.
class ThreadGroup::Member {
 public:
  explicit Member(int thread) : thread_(thread) {}

 private:
  friend class ThreadGroup;

  enum class State { idle, invited, working, dismissed };

  bool change(State from, State to) { return state_.compare_exchange_strong(from, to); }

  // Its range of tasks. The owner counts up from the first, and thieves count `end_` down.
  alignas(2 * kCacheLine) Index first_ = 0;
  std::atomic<Index> unclaimed_ = 0, end_ = 0;

  alignas(2 * kCacheLine) std::atomic<State> state_ = State::idle;
  const int thread_;
  Waiter waiter_;
};

// Bridges the Python code between two calls. Waking a sleeper costs about 50 microseconds.
constexpr std::chrono::microseconds kSpinTime{300};

}  // namespace convolt
