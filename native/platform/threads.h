// All threading goes through parallel_region and its Team.
#pragma once

#include "platform/interrupt.h"
#include "platform/memory.h"
#include "platform/tasks.h"

namespace convolt {

constexpr int kMaxThreads = 1024;

// From set_thread_count, or else CONVOLT_NUM_THREADS, or else the usable CPUs.
int thread_count();
void set_thread_count(int count);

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

// Whether a second thread would pay for being woken.
bool is_worth_sharing(const TaskSet&);

class Pool;
class ThreadGroup;

// The threads of one parallel region, with their workspaces. Only the thread that entered the
// region uses it. That thread runs the code between two task sets, so such code may allocate and
// throw.
class Team {
 public:
  Team(const Team&) = delete;
  ~Team();

  // Runs the tasks on as many threads as they are worth, this one among them. It allocates before
  // the first task starts, and may throw Interrupted.
  void run(const TaskSet&, TaskFunction);

 private:
  template <class Body>
  friend void parallel_region(bool expects_sharing, const Body&);

  Team();

  // Calls the body, with the helpers standing by if they are OpenMP's.
  template <class Body>
  void with_helpers(const Body& body) {
    if (!must_enter_openmp()) return body();
    enter_openmp([](const void* erased) { (*static_cast<const Body*>(erased))(); }, &body);
  }
  bool must_enter_openmp() const { return openmp_.threads > 1 && !group_; }
  void enter_openmp(void (*call)(const void*), const void* body);

  // Returns how many threads there are, which may be fewer than wanted.
  int gather_threads(int wanted);
  void reserve_workspaces(int threads, Index bytes);

  const OpenMp openmp_;
  Pool* pool_ = nullptr;          // from the first shared task set that finds it free
  ThreadGroup* group_ = nullptr;  // the pool's threads or OpenMP's
  Memory workspaces_;
  Index workspaces_bytes_ = 0, workspace_step_ = 0;
};

// Calls body(Team&) on this thread. The pool, or OpenMP's team, is entered once for all task sets
// that the body runs. OpenMP must be entered up front, so `expects_sharing` tells whether any of
// them will be worth sharing. If that is wrong, it costs only time.
template <class Body>
void parallel_region(bool expects_sharing, const Body& body) {
  Team team;
  if (expects_sharing) {
    team.with_helpers([&] { body(team); });
  } else {
    body(team);
  }
}

}  // namespace convolt
