#include "platform/cpu.h"

#include <algorithm>
#include <fstream>
#include <thread>

#include "platform/system.h"

#if defined(__x86_64__)
#include <cpuid.h>
#endif

namespace convolt {
namespace {

Caches detect_caches() {
  Caches found = os::cache_sizes();
  // Modest sizes, for systems that do not tell.
  if (found.l1 <= 0) found.l1 = 32 << 10;
  if (found.l2 <= 0) found.l2 = 512 << 10;
  if (found.last_level <= 0) found.last_level = 8 << 20;
  return found;
}

#if defined(__x86_64__)
struct Cpuid {
  unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;

  // All zeros for a leaf that the CPU lacks.
  explicit Cpuid(unsigned leaf, unsigned subleaf = 0) {
    __get_cpuid_count(leaf, subleaf, &eax, &ebx, &ecx, &edx);
  }
};

bool has_all(unsigned bits, unsigned wanted) { return (bits & wanted) == wanted; }

// By hand, since __builtin_cpu_supports needs a run-time library that not every system links.
CpuFeatures x86_features() {
  constexpr unsigned kYmmState = 0x6, kZmmState = 0xe6;  // in XCR0
  constexpr unsigned kVaes = 1 << 9, kAvxVnni = 1 << 4;  // not every compiler names these
  const Cpuid basic(1), extended(7);
  // A wide register is usable only if the system saves it when it switches threads.
  unsigned saved = 0;
  if (basic.ecx & bit_OSXSAVE) asm volatile("xgetbv" : "=a"(saved) : "c"(0) : "edx");

  CpuFeatures features;
  features.avx2 = has_all(saved, kYmmState) && has_all(basic.ecx, bit_AVX | bit_FMA | bit_F16C) &&
                  has_all(extended.ebx, bit_AVX2);
  features.avx512 = features.avx2 && has_all(saved, kZmmState) &&
                    has_all(extended.ebx, bit_AVX512F | bit_AVX512DQ | bit_AVX512BW);
  features.avx512_vnni = features.avx512 && has_all(extended.ecx, bit_AVX512VNNI);
  features.avx_vnni = features.avx2 && extended.eax >= 1 && has_all(Cpuid(7, 1).eax, kAvxVnni);
  features.is_amd = Cpuid(0).ebx == signature_AMD_ebx;
  features.vaes = has_all(extended.ecx, kVaes);
  return features;
}
#endif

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
#if defined(__x86_64__)
  return x86_features();
#else
  return {.arm_dot_product = os::has_arm_dot_product()};
#endif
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
  int cpus = os::worker_cpus();
  if (cpus == 0) cpus = std::max(1, int(std::thread::hardware_concurrency()));
  const int quota = cpu_quota();
  return quota ? std::min(cpus, quota) : cpus;
}

}  // namespace convolt
