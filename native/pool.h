// All threading goes through parallel_for.
#pragma once

#include <atomic>

#include "view.h"

namespace convolt {

constexpr int kMostThreads = 1024;

// From set_thread_count, or else CONVOLT_NUM_THREADS, or else the usable CPUs.
int thread_count();
void set_thread_count(int count);

// A host's OpenMP threads spin after each of its own loops, and would fight ours for the cores. So
// a thread that calls from such a host can have its work run on them instead.
struct Team {
  // GOMP_parallel and omp_get_thread_num, which every OpenMP runtime on Linux has.
  void (*parallel)(void (*body)(void*), void* context, unsigned threads, unsigned flags) = nullptr;
  int (*thread_number)() = nullptr;
  int threads = 0;  // none gives the work back to the pool
};
// For the calling thread only.
void use_team(const Team&);

// What parallel_for throws when a watch has stopped it. Some tasks are then not done.
struct Interrupted {};

// While it lives, the calling thread's long work asks `should_stop` ten times a second. Only that
// thread asks, between tasks or while it waits, and the other threads carry on meanwhile.
class alignas(kCacheLine) Watch {
 public:
  Watch(bool (*should_stop)(void*), void* context);
  Watch(const Watch&) = delete;
  ~Watch();

  bool has_stopped() const { return stopped_.load(std::memory_order_relaxed); }
  void ask_if_due();

 private:
  bool (*should_stop_)(void*);
  void* context_;
  Watch* outer_;
  std::int64_t due_ = 0;  // in nanoseconds
  std::atomic<bool> stopped_ = false;
};

// Whether the work of this thread's parallel_for is to be dropped. A task that may take long asks
// now and then.
bool interrupted();

// How many threads are worth waking for so much work.
int threads_for(Index tasks, double cycles);

// One thread's source of tasks. A thread first takes its own run of consecutive tasks, which keeps
// its caches warm from task to task and from call to call. Then it takes from the far end of the
// other runs, so a thread that is slow, or never starts, holds nobody up.
class Tasks {
 public:
  struct alignas(2 * kCacheLine) Run {  // two lines, since CPUs prefetch them in pairs
    Index first;
    std::atomic<Index> unclaimed, end;
  };

  Tasks(Run* runs, int threads, int thread, bool is_watched)
      : runs_(runs),
        threads_(threads),
        thread_(thread),
        next_(runs[thread].first),
        is_watched_(is_watched) {}

  bool next(Index& task);
  // From 0 to the number of threads, for indexing per-thread memory.
  int thread() const { return thread_; }

 private:
  Run* runs_;
  int threads_, thread_, exhausted_ = 0;
  Index next_;
  bool is_watched_;
};

void parallel_for(Index count, int threads, void (*body)(const void*, Tasks&), const void* context);

// Calls body(Tasks&) on at most `threads` threads, the caller among them, with subnormals flushed,
// and returns when all `count` tasks are done. The body must not throw, but this may
// throw Interrupted.
template <class Body>
void parallel_for(Index count, int threads, const Body& body) {
  const auto call = [](const void* context, Tasks& tasks) {
    (*static_cast<const Body*>(context))(tasks);
  };
  parallel_for(count, threads, call, &body);
}

}  // namespace convolt
