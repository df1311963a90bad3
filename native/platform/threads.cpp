#include "platform/threads.h"

#include <algorithm>
#include <cstdlib>
#include <exception>
#include <string>

#include "platform/cpu.h"
#include "platform/system.h"
#include "platform/work_stealing.h"

namespace convolt {

// The library's own threads, which all callers share. They never end, so a pool is never destroyed.
class Pool {
 public:
  // The teams that have shared a task set, and are still in their parallel region.
  alignas(kCacheLine) std::atomic<int> teams = 0;

  // Returns the helper with this number, which it starts if need be. Null if the system refuses.
  Helper* helper(int number) {
    if (Helper* found = helpers_[number].load(std::memory_order_acquire)) return found;
    const std::lock_guard lock(starting_);
    if (!helpers_[number]) helpers_[number] = start_helper();
    return helpers_[number];
  }

 private:
  static Helper* start_helper() {
    try {
      auto helper = std::make_unique<Helper>();
      os::start_thread([own = helper.get()] { own->serve(kSpinTime); });
      return helper.release();
    } catch (const std::exception&) {
      return nullptr;
    }
  }

  alignas(kCacheLine) std::atomic<Helper*> helpers_[kMaxThreads] = {};
  std::mutex starting_;
};

namespace {

// Handing work to a spinning thread and hearing back costs a few thousand cycles.
constexpr double kCyclesPerThread = 12'000;
// An OpenMP region ends only when every thread has left, so a sleeper would delay the caller. The
// runtime's own threads spin for about as long.
constexpr std::chrono::microseconds kOpenMpSpinTime{5'000};

thread_local OpenMp thread_openmp;
thread_local int own_thread_count = 0;

std::atomic<Pool*> current_pool = nullptr;
std::atomic<int> chosen_threads = 0, default_threads = 0;

// A forked child has none of the helpers, and may move to other CPUs before its first call.
void forget_helpers() {
  current_pool = nullptr;
  default_threads = 0;
}
[[maybe_unused]] const bool watches_forks = (os::on_fork({.in_child = forget_helpers}), true);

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

int worthwhile_threads(const TaskSet& tasks, int max_threads) {
  const double threads = std::min(double(tasks.count), tasks.cycles / kCyclesPerThread);
  return int(std::clamp(threads, 1.0, double(max_threads)));
}

bool is_worth_sharing(const TaskSet& tasks) { return worthwhile_threads(tasks, 2) == 2; }

int exchange_own_thread_count(int count) {
  if (count < 0 || count > kMaxThreads) throw std::invalid_argument("too many or too few threads");
  return std::exchange(own_thread_count, count);
}

int available_threads() {
  if (thread_openmp.threads > 0) return thread_openmp.threads;
  return own_thread_count ? own_thread_count : thread_count();
}

Team::Team(int threads)
    : openmp_(thread_openmp), size_(threads > 0 ? threads : available_threads()) {}

Team::~Team() {
  if (pool_) --pool_->teams;
}

void Team::run(const TaskSet& tasks, TaskFunction function) {
  int threads = worthwhile_threads(tasks, size_);
  if (threads > 1 && must_enter_openmp()) return with_helpers([&] { run(tasks, function); });

  if (threads > 1) threads = std::min(threads, fair_share());
  // All that may throw comes before a helper is reserved.
  reserve_workspaces(threads, tasks.workspace_bytes);
  if (threads > 1 && !queues_) {
    helpers_.reserve(size_);
    queues_ = std::make_unique<TaskQueues>(size_);
  }
  reserve_helpers(threads - 1);

  const InterruptCheck* check = InterruptCheck::current();
  const Index step = tasks.workspace_bytes > 0 ? workspace_step_ : 0;
  const SharedTasks shared{tasks, function, 1 + int(helpers_.size()), workspaces_.data(),
                           step,  check};
  if (helpers_.empty()) {
    run_alone(shared);
  } else {
    queues_->deal(shared);
    for (int thread = 1; thread < shared.threads; ++thread) {
      helpers_[thread - 1]->invite(*queues_, thread);
    }
    queues_->work(0);
    for (Helper* helper : helpers_) helper->release();
  }
  if (check && check->has_stopped()) throw Interrupted{};
}

void Team::enter_openmp(void (*call)(const void*), const void* body) {
  std::vector<Helper> helpers(openmp_.threads - 1);
  std::exception_ptr error;  // none may pass through the runtime
  auto on_each_thread = [&] {
    const int thread = openmp_.thread_number();
    if (thread > 0) return helpers[thread - 1].serve(kOpenMpSpinTime);
    try {
      call(body);
    } catch (...) {
      error = std::current_exception();
    }
    for (Helper& helper : helpers) helper.dismiss();
  };
  openmp_helpers_ = helpers.data();
  // The whole team is called, since a runtime ends the threads that a smaller one leaves out.
  openmp_.parallel([](void* erased) { (*static_cast<decltype(on_each_thread)*>(erased))(); },
                   &on_each_thread, openmp_.threads, 0);
  openmp_helpers_ = nullptr;
  if (error) std::rethrow_exception(error);
}

int Team::fair_share() {
  if (openmp_helpers_) return openmp_.threads;
  if (!pool_) {
    pool_ = &shared_pool();
    ++pool_->teams;
  }
  const int all_threads = std::max(size_, thread_count());
  return int(divide_up(all_threads, pool_->teams.load(std::memory_order_relaxed)));
}

void Team::reserve_helpers(int wanted) {
  helpers_.clear();
  if (wanted == 0) return;
  const int existing = (openmp_helpers_ ? openmp_.threads : std::max(size_, thread_count())) - 1;
  for (int number = 0; number < existing && int(helpers_.size()) < wanted; ++number) {
    Helper* helper = openmp_helpers_ ? &openmp_helpers_[number] : pool_->helper(number);
    if (!helper) return;
    if (helper->try_reserve()) helpers_.push_back(helper);
  }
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
