// Several callers share the pool and the free list. Meant for ThreadSanitizer: tasks write to plain
// memory that the caller then reads, so a missing ordering is a reported race.
#include <chrono>
#include <cstdio>
#include <random>
#include <thread>
#include <vector>

#include "memory.h"
#include "pool.h"

namespace convolt {
int usable_cpus() { return 4; }  // in place of machine.cpp, which would bring in every kernel
}  // namespace convolt

int main() {
  using namespace convolt;
  std::atomic<int> wrong = 0, helped = 0;
  std::vector<std::thread> callers;
  for (int seed = 0; seed < 3; ++seed) {
    callers.emplace_back([&, seed] {
      std::mt19937 random(seed);
      for (int round = 0; round < 3000; ++round) {
        const Index count = random() % 200;
        const Memory memory(kSmallestRecycledBlock << random() % 4);
        int* visits = reinterpret_cast<int*>(memory.data());
        std::fill_n(visits, count, 0);
        const Watch watch([](void*) { return false; }, nullptr);
        parallel_for(count, 1 + random() % 6, [&](Tasks& tasks) {
          for (Index task; tasks.next(task);) {
            ++visits[task];
            helped += tasks.thread() > 0;
            if (task % 16 == 0) std::this_thread::yield();
          }
        });
        for (Index task = 0; task < count; ++task) wrong += visits[task] != 1;
        // Long enough for the workers to fall asleep.
        if (round % 20 == 0) std::this_thread::sleep_for(std::chrono::milliseconds(2));
      }
    });
  }
  for (std::thread& caller : callers) caller.join();
  std::printf("%d wrong, workers %s\n", wrong.load(), helped ? "helped" : "never helped");
}
