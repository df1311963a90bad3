#include "platform/cpu.h"

#include <algorithm>

#include <fstream>
#include <thread>

#if defined(__linux__)
#include <sched.h>
#include <sys/auxv.h>
#endif
#if defined(__x86_64__)
#include <cpuid.h>
#endif

namespace convolt {

namespace {

Caches detect_caches() {
  Caches found{32 << 10, 512 << 10, 8 << 20};  // modest sizes, for systems that do not tell
  for (int index = 0; index < 4; ++index) {
    // Always the first CPU, so that tilings and their bits do not depend on where a thread runs.
    const auto folder = "/sys/devices/system/cpu/cpu0/cache/index" + std::to_string(index);
    int level = 0;
    Index kibibytes = 0;
    std::string type;
    std::ifstream(folder + "/level") >> level;
    std::ifstream(folder + "/size") >> kibibytes;
    std::ifstream(folder + "/type") >> type;
    if (kibibytes <= 0 || type == "Instruction") continue;
    const Index bytes = kibibytes << 10;
    if (level == 1) {
      found.l1 = bytes;
    } else if (level == 2) {
      found.l2 = bytes;
    } else {
      found.last_level = bytes;
    }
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

CpuFeatures cpu_features() {
  CpuFeatures features;
#if defined(__x86_64__)
  unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;
  const bool f16c = __get_cpuid(1, &eax, &ebx, &ecx, &edx) && (ecx & bit_F16C);
  features.avx2 = f16c && __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
  features.avx512 = features.avx2 && __builtin_cpu_supports("avx512f") &&
                    __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512bw");
  features.avx512_vnni = features.avx512 && __builtin_cpu_supports("avx512vnni");
  features.is_amd = __builtin_cpu_is("amd");
  // Not every compiler has names for these two.
  constexpr unsigned kVaes = 1 << 9, kAvxVnni = 1 << 4;
  if (__get_cpuid_count(7, 0, &eax, &ebx, &ecx, &edx)) {
    features.vaes = ecx & kVaes;
    const bool has_second_leaf = eax >= 1 && __get_cpuid_count(7, 1, &eax, &ebx, &ecx, &edx);
    features.avx_vnni = features.avx2 && has_second_leaf && (eax & kAvxVnni);
  }
#elif defined(__aarch64__) && defined(__linux__)
  features.arm_dot_product = getauxval(AT_HWCAP) & HWCAP_ASIMDDP;
#endif
  return features;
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
    while (true) {
      const int quota = group_quota(mount + path);
      if (quota > 0 && (tightest == 0 || quota < tightest)) tightest = quota;
      const std::size_t last_slash = path.rfind('/');
      if (last_slash == std::string::npos) break;
      path.resize(last_slash);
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
