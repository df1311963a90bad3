// How a leader and its helper threads share one task set after another.
#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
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

// A thread first takes its own range of consecutive tasks, which keeps its caches warm from task to
// task and from layer to layer. Then it steals from the far end of the other ranges.
class TaskQueues {
 public:
  explicit TaskQueues(int max_threads);

  // Gives each thread its range. No thread may be at work.
  void deal(const SharedTasks&);
  // Returns when no task is left to claim.
  void work(int thread);
  const SharedTasks& tasks() const { return *tasks_; }

 private:
  static constexpr int kWordBits = 64;

  // The owner counts up from `first`, and thieves count `end` down. It is aligned to two cache
  // lines, since CPUs prefetch them in pairs.
  struct alignas(2 * kCacheLine) Queue {
    Index first = 0;
    std::atomic<Index> unclaimed = 0, end = 0;
  };

  // Returns false if the run was interrupted.
  bool drain(const SharedTasks&, int owner, bool steals, Workspace&);

  const SharedTasks* tasks_ = nullptr;
  std::vector<Queue> queues_;
  // A bit for each queue that has tasks left, so that a thief need not look into every queue.
  std::vector<std::atomic<std::uint64_t>> nonempty_;
};

// A thread that works for whichever leader has reserved it. There is no barrier: a leader waits for
// tasks that were begun, and never for a helper to arrive.
class alignas(2 * kCacheLine) Helper {
 public:
  // The helper's own loop, which returns after `dismiss`. With nothing to do, it spins for so long,
  // and then sleeps.
  void serve(std::chrono::microseconds spin_time);
  void dismiss();

  // False if another leader has it.
  bool try_reserve() { return change(State::free, State::reserved); }
  void invite(TaskQueues&, int thread);
  // Takes the invitation back, or waits for the helper's last task. Every task must be claimed.
  void release();

 private:
  enum class State { free, reserved, invited, working, dismissed };

  // Where one thread waits for another.
  class Waiter {
   public:
    // A waiter that yields offers its core to any other thread that wants it.
    template <class Ready>
    void wait(std::chrono::microseconds spin_time, bool yields, const Ready&);
    void wake();

   private:
    std::atomic<bool> asleep_ = false;
    std::mutex mutex_;
    std::condition_variable alarm_;
  };

  bool change(State from, State to) { return state_.compare_exchange_strong(from, to); }

  std::atomic<State> state_ = State::free;
  int thread_ = 0;
  TaskQueues* queues_ = nullptr;
  // The leader waits here too, since it may be gone by the time that the helper has woken it.
  Waiter own_waiter_, leader_waiter_;
};

// Bridges the Python code between two calls. Waking a sleeper costs about 50 microseconds.
constexpr std::chrono::microseconds kSpinTime{300};

}  // namespace convolt
