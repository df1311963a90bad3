// All threading goes through parallel_region and its Team.
#pragma once

#include <memory>
#include <vector>

#include "platform/interrupt.h"
#include "platform/memory.h"
#include "platform/work_stealing.h"

namespace convolt {

constexpr int kMaxThreads = 1024;

// From set_thread_count, or else CONVOLT_NUM_THREADS, or else the usable CPUs.
int thread_count();
void set_thread_count(int count);
// Takes the place of that count for the calling thread, and returns the one before. Zero is none.
int exchange_own_thread_count(int count);

// A host's OpenMP threads spin after each of its own loops, and would fight the pool for the cores.
// So a thread that calls from such a host can have its work run on them instead.
struct OpenMp {
  // GOMP_parallel and omp_get_thread_num, which every OpenMP runtime on Linux has.
  void (*parallel)(void (*body)(void*), void* context, unsigned threads, unsigned flags) = nullptr;
  int (*thread_number)() = nullptr;
  int threads = 0;  // zero gives the work back to the pool
};
// For the calling thread only.
void use_openmp(const OpenMp&);
// The threads that a call from this thread may use: OpenMP's if it has those.
int available_threads();

// The number of threads that would pay for being woken.
int worthwhile_threads(const TaskSet&, int max_threads);
// Whether a second thread would pay for being woken.
bool is_worth_sharing(const TaskSet&);

class Pool;
class Team;

template <class Body>
void parallel_region(bool expects_sharing, const Body&, int threads = 0);

// The threads of one parallel region, with their workspaces. Only the thread that entered the
// region uses it. That thread runs the code between two task sets, so such code may allocate and
// throw.
class Team {
 public:
  Team(const Team&) = delete;
  ~Team();

  // The most threads that it will use. Other teams that run meanwhile share them.
  int size() const { return size_; }

  // Runs the tasks on as many threads as they are worth, this one among them. It allocates before
  // the first task starts, and may throw Interrupted.
  void run(const TaskSet&, TaskFunction);

 private:
  template <class Body>
  friend void parallel_region(bool expects_sharing, const Body&, int threads);

  explicit Team(int threads);

  // Calls the body, with the helpers standing by if they are OpenMP's.
  template <class Body>
  void with_helpers(const Body& body) {
    if (!must_enter_openmp()) return body();
    enter_openmp([](const void* erased) { (*static_cast<const Body*>(erased))(); }, &body);
  }
  bool must_enter_openmp() const { return openmp_.threads > 1 && !openmp_helpers_; }
  void enter_openmp(void (*call)(const void*), const void* body);

  // The threads that it may take, with the other teams that want some.
  int fair_share();
  // Fills `helpers_`, perhaps with fewer than wanted.
  void reserve_helpers(int wanted);
  void reserve_workspaces(int threads, Index bytes);

  const OpenMp openmp_;
  const int size_;
  Pool* pool_ = nullptr;  // from the first shared task set on
  Helper* openmp_helpers_ = nullptr;
  std::vector<Helper*> helpers_;  // those of the present task set
  std::unique_ptr<TaskQueues> queues_;
  Memory workspaces_;
  Index workspaces_bytes_ = 0, workspace_step_ = 0;
};

// Calls body(Team&) on this thread. OpenMP's team is entered once for all task sets that the body
// runs. That must happen up front, so `expects_sharing` tells whether any of
// them will be worth sharing. If that is wrong, it costs only time. Zero `threads` are all that are
// available.
template <class Body>
void parallel_region(bool expects_sharing, const Body& body, int threads) {
  Team team(threads);
  if (expects_sharing) {
    team.with_helpers([&] { body(team); });
  } else {
    body(team);
  }
}

// A parallel region for one task set.
inline void run_tasks(const TaskSet& tasks, TaskFunction body) {
  parallel_region(is_worth_sharing(tasks), [&](Team& team) { team.run(tasks, body); });
}

}  // namespace convolt
