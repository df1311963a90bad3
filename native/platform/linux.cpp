#include <sched.h>
#include <sys/auxv.h>
#include <time.h>

#include <fstream>

#include "platform/system.h"

namespace convolt::os {

std::int64_t coarse_nanoseconds() {
  timespec time;
  clock_gettime(CLOCK_MONOTONIC_COARSE, &time);
  return time.tv_sec * std::int64_t{1'000'000'000} + time.tv_nsec;
}

Caches cache_sizes() {
  Caches found{};
  for (int index = 0; index < 4; ++index) {
    const auto folder = "/sys/devices/system/cpu/cpu0/cache/index" + std::to_string(index);
    int level = 0;
    Index kibibytes = 0;
    std::string type;
    std::ifstream(folder + "/level") >> level;
    std::ifstream(folder + "/size") >> kibibytes;
    std::ifstream(folder + "/type") >> type;
    if (kibibytes > 0 && type != "Instruction") found.at_level(level) = kibibytes << 10;
  }
  return found;
}

int worker_cpus() {
  cpu_set_t allowed;
  return sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : 0;
}

bool has_arm_dot_product() {
#if defined(__aarch64__)
  return getauxval(AT_HWCAP) & HWCAP_ASIMDDP;
#else
  return false;
#endif
}

}  // namespace convolt::os
