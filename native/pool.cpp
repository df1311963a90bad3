#include "pool.h"

#include <pthread.h>
#include <signal.h>
#include <time.h>

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <cstdlib>
#include <deque>
#include <mutex>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "float_mode.h"
#include "machine.h"

namespace convolt {
namespace {

using namespace std::chrono_literals;

// Bridges the Python code between two calls. Waking a sleeper costs about 50 microseconds.
constexpr auto kSpinTime = 300us;
// Handing work to a spinning thread and hearing back costs a few thousand cycles.
constexpr double kCyclesPerThread = 12'000;
// Soon enough to feel instant, and rare enough that an answer may take a few milliseconds.
constexpr std::chrono::nanoseconds kWatchPeriod = 100ms;

// The watch over what this thread does. A helper of the watch's own thread only reads it.
struct Watched {
  Watch* watch = nullptr;
  bool is_helper = false;
};
thread_local Watched watched;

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

void relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("isb");
#endif
}

// Where one thread waits: it spins for a moment, then sleeps.
class Waiter {
 public:
  // A polite waiter offers its core to any other thread that wants it.
  template <class Ready>
  void wait(bool polite, const Ready& ready) {
    const auto deadline = std::chrono::steady_clock::now() + kSpinTime;
    do {
      for (int spin = 0; spin < 256; ++spin) {
        if (ready()) return;
        relax();
      }
      if (polite) std::this_thread::yield();
    } while (std::chrono::steady_clock::now() < deadline);
    std::unique_lock lock(mutex_);
    asleep_ = true;
    if (Watch* watch = watched.watch) {
      while (!alarm_.wait_for(lock, kWatchPeriod, ready)) {
        lock.unlock();
        watch->ask_if_due();
        lock.lock();
      }
    } else {
      alarm_.wait(lock, ready);
    }
    asleep_ = false;
  }

  void wake() {
    if (!asleep_) return;
    {
      const std::lock_guard lock(mutex_);
    }  // the sleeper is now either before its check or waiting
    alarm_.notify_one();
  }

 private:
  std::mutex mutex_;
  std::condition_variable alarm_;
  std::atomic<bool> asleep_ = false;
};

struct Job {
  void (*body)(const void*, Tasks&);
  const void* context;
  int threads;
  Watch* watch;

  void deal(Tasks::Run* runs, Index count) const {
    Index first = 0;
    for (int thread = 0; thread < threads; ++thread) {
      const Index length = count / threads + (thread < count % threads);
      runs[thread].first = first;
      runs[thread].unclaimed.store(length, std::memory_order_relaxed);
      runs[thread].end.store(first += length, std::memory_order_relaxed);
    }
  }

  void work(Tasks::Run* runs, int thread) const {
    const FloatMode mode;
    Tasks tasks(runs, threads, thread, watch != nullptr);
    if (thread > 0) watched = {watch, true};
    body(context, tasks);
    if (thread > 0) watched = {};
  }
};

class Pool {
 public:
  // False if another caller has the workers.
  bool run(Job job, Index count) {
    if (busy_.exchange(true, std::memory_order_acquire)) return false;
    hire(job.threads - 1);
    job.threads = std::min(job.threads, int(workers_.size()) + 1);
    job.deal(runs_, count);
    job_ = job;
    for (int thread = 1; thread < job.threads; ++thread) {
      workers_[thread - 1].state = invited;
      workers_[thread - 1].waiter.wake();
    }
    job.work(runs_, 0);
    // Every task is claimed, so a worker that has not started is not waited for.
    for (int thread = 1; thread < job.threads; ++thread) {
      Worker& worker = workers_[thread - 1];
      if (!worker.change(invited, idle)) caller_.wait(false, [&] { return worker.state == idle; });
    }
    busy_.store(false, std::memory_order_release);
    return true;
  }

 private:
  enum State { idle, invited, working };

  struct alignas(2 * kCacheLine) Worker {
    std::atomic<State> state = idle;
    Waiter waiter;

    bool change(State from, State to) { return state.compare_exchange_strong(from, to); }
  };

  void serve(Worker& worker, int thread) {
    for (;;) {
      worker.waiter.wait(true, [&] { return worker.state == invited; });
      if (!worker.change(invited, working)) continue;
      job_.work(runs_, thread);
      worker.state = idle;
      caller_.wake();
    }
  }

  // Starts workers, as far as the system allows. They leave signals to the program's own threads.
  void hire(std::size_t wanted) {
    if (workers_.size() >= wanted) return;
    sigset_t all, previous;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous);
    std::size_t started = workers_.size();
    try {
      for (; started < wanted; ++started) {
        Worker& worker = workers_.emplace_back();
        std::thread([this, &worker, started] { serve(worker, int(started) + 1); }).detach();
      }
    } catch (const std::exception&) {
      if (workers_.size() > started) workers_.pop_back();
    }
    pthread_sigmask(SIG_SETMASK, &previous, nullptr);
  }

  Tasks::Run runs_[kMostThreads];
  std::deque<Worker> workers_;
  Job job_{};
  Waiter caller_;
  std::atomic<bool> busy_ = false;
};

thread_local Team team;

void run_on_team(const Job& job, Index count) {
  std::vector<Tasks::Run> runs(job.threads);
  job.deal(runs.data(), count);
  std::atomic<int> helpers = 0;
  Waiter caller;
  auto work = [&, thread_number = team.thread_number] {
    const int thread = thread_number();
    if (thread == 0) {
      job.work(runs.data(), thread);
      // In the runtime's own barrier, nobody would ask the watch.
      if (job.watch) caller.wait(false, [&] { return helpers == 0; });
    } else if (thread < job.threads) {
      ++helpers;
      job.work(runs.data(), thread);
      --helpers;
      caller.wake();
    }
  };
  // The whole team is called, since a runtime ends the threads that a smaller one leaves out.
  team.parallel([](void* context) { (*static_cast<decltype(work)*>(context))(); }, &work,
                team.threads, 0);
}

// A pool is never destroyed, since its threads never end.
std::atomic<Pool*> current_pool = nullptr;
std::atomic<int> chosen_threads = 0, default_threads = 0;

// A forked child has none of the workers, and may move to other CPUs before its first call.
[[maybe_unused]] const int fork_handler = pthread_atfork(nullptr, nullptr, [] {
  current_pool = nullptr;
  default_threads = 0;
});

Pool& pool() {
  Pool* existing = current_pool;
  if (existing) return *existing;
  Pool* created = new Pool;
  if (current_pool.compare_exchange_strong(existing, created)) return *created;
  delete created;
  return *existing;
}

int find_default_threads() {
  const char* text = std::getenv("CONVOLT_NUM_THREADS");
  if (!text || !*text) return std::min(usable_cpus(), kMostThreads);
  char* end = nullptr;
  const long count = std::strtol(text, &end, 10);
  if (*end || count < 1 || count > kMostThreads) {
    throw std::invalid_argument("CONVOLT_NUM_THREADS is '" + std::string(text) +
                                "', expected a whole number from 1 to " +
                                std::to_string(kMostThreads));
  }
  return int(count);
}

}  // namespace

int thread_count() {
  if (const int chosen = chosen_threads) return chosen;
  if (!default_threads) default_threads = find_default_threads();
  return default_threads;
}

void set_thread_count(int count) { chosen_threads = std::clamp(count, 1, kMostThreads); }

void use_team(const Team& lent) { team = lent; }

int threads_for(Index tasks, double cycles) {
  const double worthwhile = std::min(double(tasks), cycles / kCyclesPerThread);
  return int(std::clamp(worthwhile, 1.0, double(team.threads ? team.threads : thread_count())));
}

Watch::Watch(bool (*should_stop)(void*), void* context)
    : should_stop_(should_stop), context_(context), outer_(std::exchange(watched.watch, this)) {}

Watch::~Watch() { watched.watch = outer_; }

void Watch::ask_if_due() {
  const std::int64_t now = coarse_nanoseconds();
  if (due_ == 0) due_ = now + kWatchPeriod.count();
  if (now < due_ || has_stopped()) return;
  const FloatMode mode(false);  // the answer comes from the host's code
  stopped_ = should_stop_(context_);
  due_ = coarse_nanoseconds() + kWatchPeriod.count();
}

bool interrupted() {
  const auto [watch, is_helper] = watched;
  if (!watch) return false;
  if (!is_helper) watch->ask_if_due();
  return watch->has_stopped();
}

bool Tasks::next(Index& task) {
  for (; exhausted_ < threads_; ++exhausted_) {
    Run& run = runs_[(thread_ + exhausted_) % threads_];
    if (run.unclaimed.fetch_sub(1, std::memory_order_relaxed) > 0) {
      task = exhausted_ ? run.end.fetch_sub(1, std::memory_order_relaxed) - 1 : next_++;
      return !(is_watched_ && interrupted());
    }
  }
  return false;
}

void parallel_for(Index count, int threads, void (*body)(const void*, Tasks&),
                  const void* context) {
  Job job{body, context, threads, watched.watch};
  if (threads > 1 && team.threads) {
    run_on_team(job, count);
  } else if (threads == 1 || !pool().run(job, count)) {
    job.threads = 1;
    Tasks::Run run;
    job.deal(&run, count);
    job.work(&run, 0);
  }
  if (job.watch && job.watch->has_stopped()) throw Interrupted{};
}

}  // namespace convolt
