#include "platform/threads.h"

#include <pthread.h>
#include <signal.h>

#include <algorithm>
#include <cstdlib>
#include <exception>
#include <string>
#include <thread>

#include "platform/cpu.h"
#include "platform/work_stealing.h"

namespace convolt {

// The library's own threads. They never end, so a pool is never destroyed.
class Pool {
 public:
  // False if another caller has it.
  bool try_acquire() { return !is_taken_.exchange(true, std::memory_order_acquire); }
  void release() { is_taken_.store(false, std::memory_order_release); }

  ThreadGroup& group() { return group_; }

  // Starts helpers, as far as the system allows. They leave signals to the host's own threads.
  void grow_to(int threads) {
    if (group_.size() >= threads) return;
    sigset_t all, previous;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous);
    int running = group_.size();
    try {
      for (; running < threads; ++running) {
        ThreadGroup::Member& helper = group_.add_member();
        std::thread([this, &helper] { group_.serve(helper); }).detach();
      }
    } catch (const std::exception&) {
      if (group_.size() > running) group_.remove_member();
    }
    pthread_sigmask(SIG_SETMASK, &previous, nullptr);
  }

 private:
  ThreadGroup group_{1, kSpinTime};
  alignas(kCacheLine) std::atomic<bool> is_taken_ = false;
};

namespace {

// Handing work to a spinning thread and hearing back costs a few thousand cycles.
constexpr double kCyclesPerThread = 12'000;
// An OpenMP region ends only when every thread has left, so a sleeper would delay the caller. The
// runtime's own threads spin for about as long.
constexpr std::chrono::microseconds kOpenMpSpinTime{5'000};

thread_local OpenMp thread_openmp;

std::atomic<Pool*> current_pool = nullptr;
std::atomic<int> chosen_threads = 0, default_threads = 0;

// A forked child has none of the helpers, and may move to other CPUs before its first call.
[[maybe_unused]] const int fork_handler = pthread_atfork(nullptr, nullptr, [] {
  current_pool = nullptr;
  default_threads = 0;
});

Pool& shared_pool() {
  Pool* existing = current_pool;
  if (existing) return *existing;
  Pool* created = new Pool;
  if (current_pool.compare_exchange_strong(existing, created)) return *created;
  delete created;
  return *existing;
}

int find_default_threads() {
  const char* text = std::getenv("CONVOLT_NUM_THREADS");
  if (!text || !*text) return std::min(usable_cpus(), kMaxThreads);
  char* end = nullptr;
  const long count = std::strtol(text, &end, 10);
  if (*end || count < 1 || count > kMaxThreads) {
    throw std::invalid_argument("CONVOLT_NUM_THREADS is '" + std::string(text) +
                                "', expected a whole number from 1 to " +
                                std::to_string(kMaxThreads));
  }
  return int(count);
}

int worthwhile_threads(const TaskSet& tasks, int max_threads) {
  const double threads = std::min(double(tasks.count), tasks.cycles / kCyclesPerThread);
  return int(std::clamp(threads, 1.0, double(max_threads)));
}

// The distance between two threads' workspaces. In round sizes, one call after another gets the
// same block from the free list, and each thread finds its part in its own cache.
Index workspace_step_for(int threads, Index bytes) {
  if (threads == 1) return round_up(bytes, kCacheLine);
  return round_up(bytes, bytes <= kSmallestRecycledBlock ? kSmallestRecycledBlock : 1 << 20);
}

}  // namespace

int thread_count() {
  if (const int chosen = chosen_threads) return chosen;
  if (!default_threads) default_threads = find_default_threads();
  return default_threads;
}

void set_thread_count(int count) { chosen_threads = std::clamp(count, 1, kMaxThreads); }

void use_openmp(const OpenMp& openmp) { thread_openmp = openmp; }

bool is_worth_sharing(const TaskSet& tasks) { return worthwhile_threads(tasks, 2) == 2; }

Team::Team() : openmp_(thread_openmp) {}

Team::~Team() {
  if (pool_) pool_->release();
}

void Team::run(const TaskSet& tasks, TaskFunction function) {
  const int max_threads = openmp_.threads > 0 ? openmp_.threads : thread_count();
  const int wanted = worthwhile_threads(tasks, max_threads);
  if (wanted > 1 && must_enter_openmp()) return with_helpers([&] { run(tasks, function); });

  const int threads = gather_threads(wanted);
  reserve_workspaces(threads, tasks.workspace_bytes);
  const InterruptCheck* check = InterruptCheck::current();
  const Index step = tasks.workspace_bytes > 0 ? workspace_step_ : 0;
  const SharedTasks shared{tasks, function, threads, workspaces_.data(), step, check};
  if (threads > 1) {
    group_->run(shared);
  } else {
    run_alone(shared);
  }
  if (check && check->has_stopped()) throw Interrupted{};
}

void Team::enter_openmp(void (*call)(const void*), const void* body) {
  ThreadGroup group(openmp_.threads, kOpenMpSpinTime);
  std::exception_ptr error;  // none may pass through the runtime
  auto on_each_thread = [&] {
    const int thread = openmp_.thread_number();
    if (thread > 0) return group.serve(group.member(thread));
    try {
      call(body);
    } catch (...) {
      error = std::current_exception();
    }
    group.dismiss_helpers();
  };
  group_ = &group;
  // The whole team is called, since a runtime ends the threads that a smaller one leaves out.
  openmp_.parallel([](void* erased) { (*static_cast<decltype(on_each_thread)*>(erased))(); },
                   &on_each_thread, openmp_.threads, 0);
  group_ = nullptr;
  if (error) std::rethrow_exception(error);
}

int Team::gather_threads(int wanted) {
  if (wanted == 1) return 1;
  if (!group_) {
    Pool& pool = shared_pool();
    if (!pool.try_acquire()) return 1;
    pool_ = &pool;
    group_ = &pool.group();
  }
  if (pool_) pool_->grow_to(wanted);
  return std::min(wanted, group_->size());
}

void Team::reserve_workspaces(int threads, Index bytes) {
  if (bytes == 0) return;
  // If it can, each thread keeps the memory that its cache holds from the last task set.
  const bool fits = bytes <= workspace_step_ && threads * workspace_step_ <= workspaces_bytes_;
  if (fits) return;
  workspace_step_ = workspace_step_for(threads, bytes);
  const Index total = checked_product({threads, workspace_step_});
  if (total <= workspaces_bytes_) return;
  workspaces_ = Memory();  // first, so that the old and the new block never add up
  workspaces_bytes_ = 0;
  workspaces_ = Memory(total);
  workspaces_bytes_ = total;
}

}  // namespace convolt
