// Apple silicon numbers its kinds of core as "performance levels", from the fastest at 0.
#include <sys/sysctl.h>
#include <time.h>

#include <algorithm>

#include "platform/system.h"

namespace convolt::os {
namespace {

// 0 for a name that this Mac lacks. A value of 32 bits fills the low half.
Index number(const std::string& name) {
  Index value = 0;
  std::size_t bytes = sizeof value;
  return sysctlbyname(name.c_str(), &value, &bytes, nullptr, 0) == 0 ? value : 0;
}

std::string text(const std::string& name) {
  char value[64] = {};
  std::size_t bytes = sizeof value - 1;
  sysctlbyname(name.c_str(), value, &bytes, nullptr, 0);
  return value;
}

}  // namespace

std::int64_t coarse_nanoseconds() { return clock_gettime_nsec_np(CLOCK_UPTIME_RAW_APPROX); }

Caches cache_sizes() {
  if (number("hw.nperflevels") == 0) {
    return {number("hw.l1dcachesize"), number("hw.l2cachesize"), number("hw.l3cachesize")};
  }
  // A cluster of cores shares its L2, and on Apple silicon that is the last level that is listed.
  const Index l2 = number("hw.perflevel0.l2cachesize");
  const Index sharers = number("hw.perflevel0.cpusperl2") * number("hw.perflevel0.physicalcpu") /
                        std::max<Index>(number("hw.perflevel0.logicalcpu"), 1);
  return {number("hw.perflevel0.l1dcachesize"), l2 / std::max<Index>(sharers, 1),
          std::max(l2, number("hw.l3cachesize"))};
}

// An efficiency core is several times slower, so every layer would wait for its last task. The
// names decide, since some chips have two levels and no such cores.
int worker_cpus() {
  Index cpus = 0;
  for (int level = 0; level < number("hw.nperflevels"); ++level) {
    const std::string prefix = "hw.perflevel" + std::to_string(level);
    if (text(prefix + ".name") != "Efficiency") cpus += number(prefix + ".logicalcpu");
  }
  return int(cpus);
}

bool has_arm_dot_product() { return number("hw.optional.arm.FEAT_DotProd"); }

}  // namespace convolt::os
