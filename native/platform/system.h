// All that the core asks of the operating system. Linux builds posix.cpp and linux.cpp, macOS
// builds posix.cpp and macos.cpp, and Windows builds windows.cpp.
#pragma once

#include <functional>

#include "platform/cpu.h"

namespace convolt::os {

// Memory that starts on a cache line, or null. Only `deallocate` may free it.
std::byte* allocate(Index bytes);
void deallocate(std::byte*);

// Starts a thread that is never joined, and that leaves signals to the host's own threads. Throws
// std::system_error if the system refuses.
void start_thread(std::function<void()>);

// Any of the three may be null. A system without fork never calls them.
struct ForkHandlers {
  void (*before)() = nullptr;
  void (*in_parent)() = nullptr;
  void (*in_child)() = nullptr;
};
void on_fork(const ForkHandlers&);

// A clock that is cheap to read, and may be some milliseconds behind.
std::int64_t coarse_nanoseconds();

// Those of one fixed core, so that tilings and their bits do not depend on where a thread runs.
// A size that the system does not tell is 0.
Caches cache_sizes();

// The CPUs that are worth a thread each, or 0 if the system does not tell.
int worker_cpus();

// Arm's feature registers are the kernel's to read.
bool has_arm_dot_product();

}  // namespace convolt::os
