#include "platform/work_stealing.h"

#include <bit>
#include <thread>

namespace convolt {
namespace {

void spin_once() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("isb");
#endif
}

}  // namespace

void run_alone(const SharedTasks& tasks) {
  const FloatMode mode(tasks.set.subnormals);
  Workspace workspace(tasks.workspaces);
  for (Index task = 0; task < tasks.set.count; ++task) {
    if (tasks.interrupt_check && interrupted()) return;
    tasks.function(task, workspace);
  }
}

template <class Ready>
void Helper::Waiter::wait(std::chrono::microseconds spin_time, bool yields, const Ready& ready) {
  constexpr int kSpinsPerClockRead = 256;
  const auto deadline = std::chrono::steady_clock::now() + spin_time;
  do {
    for (int spin = 0; spin < kSpinsPerClockRead; ++spin) {
      if (ready()) return;
      spin_once();
    }
    if (yields) std::this_thread::yield();
  } while (std::chrono::steady_clock::now() < deadline);

  std::unique_lock lock(mutex_);
  asleep_ = true;
  if (InterruptCheck* check = InterruptCheck::current()) {
    while (!alarm_.wait_for(lock, InterruptCheck::kPeriod, ready)) {
      lock.unlock();
      check->ask_if_due();
      lock.lock();
    }
  } else {
    alarm_.wait(lock, ready);
  }
  asleep_ = false;
}

void Helper::Waiter::wake() {
  if (!asleep_) return;
  // Once the mutex has been free, the sleeper is either waiting or has yet to test its condition.
  mutex_.lock();
  mutex_.unlock();
  alarm_.notify_one();
}

TaskQueues::TaskQueues(int max_threads)
    : queues_(max_threads), nonempty_(divide_up(max_threads, kWordBits)) {}

void TaskQueues::deal(const SharedTasks& tasks) {
  tasks_ = &tasks;
  const Index share = tasks.set.count / tasks.threads, rest = tasks.set.count % tasks.threads;
  Index first = 0;
  for (int thread = 0; thread < tasks.threads; ++thread) {
    const Index length = thread < rest ? share + 1 : share;
    Queue& queue = queues_[thread];
    queue.first = first;
    queue.unclaimed.store(length, std::memory_order_relaxed);
    queue.end.store(first + length, std::memory_order_relaxed);
    first += length;
  }
  for (int thread = 0; thread < tasks.threads; thread += kWordBits) {
    const int unused_bits = std::max(0, thread + kWordBits - tasks.threads);
    nonempty_[thread / kWordBits].store(~std::uint64_t{0} >> unused_bits,
                                        std::memory_order_relaxed);
  }
}

bool TaskQueues::drain(const SharedTasks& tasks, int owner, bool steals, Workspace& workspace) {
  Queue& queue = queues_[owner];
  Index next_own = queue.first;
  for (Index left; (left = queue.unclaimed.fetch_sub(1, std::memory_order_relaxed)) > 0;) {
    if (left == 1) {
      const std::uint64_t bit = std::uint64_t{1} << owner % kWordBits;
      nonempty_[owner / kWordBits].fetch_and(~bit, std::memory_order_relaxed);
    }
    if (tasks.interrupt_check && interrupted()) return false;
    tasks.function(steals ? queue.end.fetch_sub(1, std::memory_order_relaxed) - 1 : next_own++,
                   workspace);
  }
  return true;
}

void TaskQueues::work(int thread) {
  const SharedTasks tasks = *tasks_;  // a copy, since the original is on the leader's busy stack
  const FloatMode mode(tasks.set.subnormals);
  Workspace workspace(tasks.workspaces + thread * tasks.workspace_step);
  if (!drain(tasks, thread, false, workspace)) return;

  // Each thief starts at its own neighbour, so that they do not all go for one queue.
  const int words = int(divide_up(tasks.threads, kWordBits)), own_bit = thread % kWordBits;
  for (int distance = 0; distance < words; ++distance) {
    const int word = (thread / kWordBits + distance) % words;
    std::uint64_t untried = ~std::uint64_t{0};
    while ((untried &= nonempty_[word].load(std::memory_order_relaxed))) {
      const int bit = (own_bit + std::countr_zero(std::rotr(untried, own_bit))) % kWordBits;
      if (!drain(tasks, word * kWordBits + bit, true, workspace)) return;
      untried &= ~(std::uint64_t{1} << bit);
    }
  }
}

void Helper::serve(std::chrono::microseconds spin_time) {
  while (true) {
    own_waiter_.wait(spin_time, true, [&] {
      const State state = state_;
      return state == State::invited || state == State::dismissed;
    });
    if (change(State::invited, State::working)) {
      InterruptCheck::follow(queues_->tasks().interrupt_check);
      queues_->work(thread_);
      InterruptCheck::follow(nullptr);
      state_ = State::reserved;
      leader_waiter_.wake();
    } else if (state_ == State::dismissed) {
      return;
    }
  }
}

void Helper::dismiss() {
  state_ = State::dismissed;
  own_waiter_.wake();
}

void Helper::invite(TaskQueues& queues, int thread) {
  queues_ = &queues;
  thread_ = thread;
  state_ = State::invited;
  own_waiter_.wake();
}

void Helper::release() {
  if (change(State::invited, State::free)) return;
  leader_waiter_.wait(kSpinTime, false, [&] { return state_ == State::reserved; });
  state_.store(State::free, std::memory_order_release);
}

}  // namespace convolt
