// Several callers share the pool and the free list. Meant for ThreadSanitizer: tasks write to plain
// memory that the caller then reads, so a missing ordering is a reported race.
#include <atomic>
#include <chrono>
#include <cstdio>
#include <random>
#include <thread>
#include <vector>

#include "platform/threads.h"

int main() {
  using namespace convolt;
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
  std::printf("%d wrong, workers %s\n", wrong.load(), helped ? "helped" : "never helped");
}
