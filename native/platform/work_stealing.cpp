#include "platform/work_stealing.h"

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
void ThreadGroup::Waiter::wait(std::chrono::microseconds spin_time, bool yields,
                               const Ready& ready) {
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

void ThreadGroup::Waiter::wake() {
  if (!asleep_) return;
  // Once the mutex has been free, the sleeper is either waiting or has yet to test its condition.
  mutex_.lock();
  mutex_.unlock();
  alarm_.notify_one();
}

ThreadGroup::ThreadGroup(int threads, std::chrono::microseconds helper_spin_time)
    : helper_spin_time_(helper_spin_time) {
  members_.reserve(threads);
  while (size() < threads) add_member();
}

ThreadGroup::Member& ThreadGroup::add_member() {
  return *members_.emplace_back(std::make_unique<Member>(size()));
}

void ThreadGroup::run(const SharedTasks& tasks) {
  using State = Member::State;
  split_tasks(tasks);
  current_ = &tasks;
  for (int thread = 1; thread < tasks.threads; ++thread) {
    member(thread).state_ = State::invited;
    member(thread).waiter_.wake();
  }
  work(0);
  // Every task is claimed now, so a helper that has not started loses its invitation.
  for (int thread = 1; thread < tasks.threads; ++thread) {
    Member& helper = member(thread);
    if (helper.change(State::invited, State::idle)) continue;
    leader_waiter_.wait(kSpinTime, false, [&] { return helper.state_ == State::idle; });
  }
}

void ThreadGroup::serve(Member& helper) {
  using State = Member::State;
  while (true) {
    helper.waiter_.wait(helper_spin_time_, true, [&] { return helper.state_ != State::idle; });
    if (helper.change(State::invited, State::working)) {
      InterruptCheck::follow(current_->interrupt_check);
      work(helper.thread_);
      InterruptCheck::follow(nullptr);
      helper.state_ = State::idle;
      leader_waiter_.wake();
    } else if (helper.state_ == State::dismissed) {
      return;
    }
  }
}

void ThreadGroup::dismiss_helpers() {
  for (int thread = 1; thread < size(); ++thread) {
    member(thread).state_ = Member::State::dismissed;
    member(thread).waiter_.wake();
  }
}

void ThreadGroup::split_tasks(const SharedTasks& tasks) {
  const Index share = tasks.set.count / tasks.threads, rest = tasks.set.count % tasks.threads;
  Index first = 0;
  for (int thread = 0; thread < tasks.threads; ++thread) {
    const Index length = thread < rest ? share + 1 : share;
    Member& owner = member(thread);
    owner.first_ = first;
    owner.unclaimed_.store(length, std::memory_order_relaxed);
    owner.end_.store(first + length, std::memory_order_relaxed);
    first += length;
  }
}

void ThreadGroup::work(int thread) {
  const SharedTasks tasks = *current_;  // a copy, since the original is on the leader's busy stack
  const FloatMode mode(tasks.set.subnormals);
  Workspace workspace(tasks.workspaces + thread * tasks.workspace_step);
  for (int distance = 0; distance < tasks.threads; ++distance) {
    Member& owner = member((thread + distance) % tasks.threads);
    const bool steals = distance > 0;
    Index next_own = owner.first_;
    while (owner.unclaimed_.fetch_sub(1, std::memory_order_relaxed) > 0) {
      if (tasks.interrupt_check && interrupted()) return;
      const Index task =
          steals ? owner.end_.fetch_sub(1, std::memory_order_relaxed) - 1 : next_own++;
      tasks.function(task, workspace);
    }
  }
}

}  // namespace convolt
