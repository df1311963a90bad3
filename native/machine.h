// What this machine offers: instruction sets, caches and CPUs.
#pragma once

#include <string>
#include <vector>

#include "kernels/kernels.h"

namespace convolt {

// The instruction sets that this build has and this CPU runs, the fastest first.
const std::vector<const InstructionSet*>& instruction_sets();

// Throws if the CPU does not run it.
const InstructionSet& instruction_set(const std::string& name);

// The one that CONVOLT_ISA names, or else the fastest.
const InstructionSet& default_instruction_set();

// Sizes in bytes. The first two levels are one core's own.
struct Caches {
  Index first, second, last;
};

const Caches& caches();

// The CPUs that the control groups of this process pay for, or 0 for no limit. `root` is where
// /proc and /sys are found.
int cpu_quota(const std::string& root = "");

// The CPUs that this thread may run on, within the quota.
int usable_cpus();

}  // namespace convolt
