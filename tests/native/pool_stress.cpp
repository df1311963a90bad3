// Several callers share the pool and the free list. Meant for ThreadSanitizer: tasks write to plain
// memory that the caller then reads, so a missing ordering is a reported race.
#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdio>
#include <random>
#include <thread>
#include <vector>

#include "platform/cpu.h"
#include "platform/threads.h"

using namespace convolt;

namespace {

// Whether a run of a minute ends early, once the host asks for that.
bool can_be_interrupted() {
  const InterruptCheck check([](void*) { return true; }, nullptr);
  const auto doze = [](Index, Workspace&) {
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  };
  try {
    run_tasks({.count = 6000 * thread_count(), .cycles = 1e9}, doze);
  } catch (const Interrupted&) {
    return true;
  }
  return false;
}

}  // namespace

int main() {
  std::printf("%d CPUs, L1 %d, L2 %d\n", usable_cpus(), int(caches().l1), int(caches().l2));
  std::atomic<int> wrong = 0, helped = 0;
  set_thread_count(6);
  std::vector<std::thread> callers;
  for (int seed = 0; seed < 3; ++seed) {
    callers.emplace_back([&, seed] {
      std::mt19937 random(seed);
      for (int round = 0; round < 3000; ++round) {
        const Index count = random() % 200;
        const Memory memory(kSmallestRecycledBlock << random() % 4);
        int* visits = reinterpret_cast<int*>(memory.data());
        std::fill_n(visits, count, 0);
        wrong += reinterpret_cast<std::uintptr_t>(visits) % kCacheLine != 0;
        const InterruptCheck check([](void*) { return false; }, nullptr);
        const std::thread::id caller = std::this_thread::get_id();
        const auto visit = [&](Index task, Workspace&) {
          ++visits[task];
          helped += std::this_thread::get_id() != caller;
          if (task % 16 == 0) std::this_thread::yield();
        };
        // Each set reads what the one before wrote, and is worth another number of threads.
        const int sets = 1 + random() % 3;
        parallel_region(true, [&](Team& team) {
          for (int set = 0; set < sets; ++set) {
            team.run({.count = count, .cycles = double(1000 << random() % 14)}, visit);
          }
        });
        for (Index task = 0; task < count; ++task) wrong += visits[task] != sets;
        // Long enough for the workers to fall asleep.
        if (round % 20 == 0) std::this_thread::sleep_for(std::chrono::milliseconds(2));
      }
    });
  }
  for (std::thread& caller : callers) caller.join();
  wrong += !can_be_interrupted();
  std::printf("%d wrong, workers %s\n", wrong.load(), helped ? "helped" : "never helped");
}
