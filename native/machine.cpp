#include "machine.h"

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <thread>

#if defined(__linux__)
#include <sched.h>
#endif
#if defined(__x86_64__)
#include <cpuid.h>
#endif

namespace convolt {

// Each is defined by one compilation of kernels/kernels.cpp.
extern const InstructionSet avx512, avx2, neon, portable;

namespace {

std::vector<const InstructionSet*> detect_instruction_sets() {
  std::vector<const InstructionSet*> found;
#if defined(__x86_64__)
  unsigned a = 0, b = 0, c = 0, d = 0;
  const bool converts_halves = __get_cpuid(1, &a, &b, &c, &d) && (c & bit_F16C);
  if (converts_halves && __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) {
    if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq")) {
      found.push_back(&avx512);
    }
    found.push_back(&avx2);
  }
#elif defined(__aarch64__)
  found.push_back(&neon);
#endif
  found.push_back(&portable);
  return found;
}

Caches detect_caches() {
  Caches found{32 << 10, 512 << 10, 8 << 20};  // modest sizes, for systems that do not tell
  for (int index = 0; index < 4; ++index) {
    // Always the first CPU, so that plans and their bits do not depend on where a thread runs.
    const auto folder = "/sys/devices/system/cpu/cpu0/cache/index" + std::to_string(index);
    int level = 0;
    Index kibibytes = 0;
    std::string type;
    std::ifstream(folder + "/level") >> level;
    std::ifstream(folder + "/size") >> kibibytes;
    std::ifstream(folder + "/type") >> type;
    if (kibibytes <= 0 || type == "Instruction") continue;
    (level == 1 ? found.first : level == 2 ? found.second : found.last) = kibibytes << 10;
  }
  return found;
}

// The quota of one control group, of either version, or 0.
int group_quota(const std::string& folder) {
  Index quota = 0, period = 0;
  if (!(std::ifstream(folder + "/cpu.max") >> quota >> period)) {
    std::ifstream(folder + "/cpu.cfs_quota_us") >> quota;
    std::ifstream(folder + "/cpu.cfs_period_us") >> period;
  }
  return quota > 0 && period > 0 ? int(divide_up(quota, period)) : 0;
}

}  // namespace

const std::vector<const InstructionSet*>& instruction_sets() {
  static const auto found = detect_instruction_sets();
  return found;
}

const InstructionSet& instruction_set(const std::string& name) {
  std::string names;
  for (const InstructionSet* set : instruction_sets()) {
    if (name == set->name) return *set;
    names += (names.empty() ? "" : ", ") + std::string(set->name);
  }
  throw std::invalid_argument("CONVOLT_ISA is '" + name +
                              "', expected one that this CPU runs: " + names);
}

const InstructionSet& default_instruction_set() {
  static const InstructionSet* chosen = [] {
    const char* name = std::getenv("CONVOLT_ISA");
    return name && *name ? &instruction_set(name) : instruction_sets().front();
  }();
  return *chosen;
}

const Caches& caches() {
  static const Caches found = detect_caches();
  return found;
}

int cpu_quota(const std::string& root) {
  int tightest = 0;
  std::ifstream memberships(root + "/proc/self/cgroup");
  // A line is "id:controllers:path", and version 2 lists no controllers.
  for (std::string id, controllers, path; std::getline(memberships, id, ':') &&
                                          std::getline(memberships, controllers, ':') &&
                                          std::getline(memberships, path);) {
    const bool has_cpu = ("," + controllers + ",").find(",cpu,") != std::string::npos;
    if (!has_cpu && !controllers.empty()) continue;
    const std::string mount = root + "/sys/fs/cgroup" + (has_cpu ? "/cpu" : "");
    // Every ancestor limits us too, and a container sees its own group at the mount point.
    for (std::size_t end = path.size(); end != std::string::npos;
         end = end ? path.rfind('/', end - 1) : std::string::npos) {
      const int quota = group_quota(mount + path.substr(0, end));
      if (quota && (!tightest || quota < tightest)) tightest = quota;
    }
  }
  return tightest;
}

int usable_cpus() {
  int cpus = std::max(1, int(std::thread::hardware_concurrency()));
#if defined(__linux__)
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) cpus = CPU_COUNT(&allowed);
#endif
  const int quota = cpu_quota();
  return quota ? std::min(cpus, quota) : cpus;
}

}  // namespace convolt
