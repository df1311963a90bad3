// What this machine offers: CPU features, caches and CPUs.
#pragma once

#include <string>

#include "platform/sizes.h"

namespace convolt {

struct CpuFeatures {
  bool avx2 = false;    // with FMA and F16C
  bool avx512 = false;  // F, DQ and BW, besides all of `avx2`
  bool avx_vnni = false, avx512_vnni = false;
  // AMD's cores multiply integers on two ports from Zen 3 on, which was also the first with VAES.
  bool is_amd = false, vaes = false;
  bool arm_dot_product = false;
};

CpuFeatures cpu_features();

// Sizes in bytes. L1 and L2 are one core's own.
struct Caches {
  Index l1, l2, last_level;

  Index& at_level(int level) { return level == 1 ? l1 : level == 2 ? l2 : last_level; }
};

const Caches& caches();

// The CPUs that Linux's control groups pay for, or 0 for no limit. `root` is where /proc and /sys
// are found.
int cpu_quota(const std::string& root = "");

// The CPUs that this thread may run on, within the quota.
int usable_cpus();

}  // namespace convolt
