#define NOMINMAX
#define WIN32_LEAN_AND_MEAN
#include <malloc.h>
#include <windows.h>

#include <algorithm>
#include <bit>
#include <thread>
#include <vector>

#include "platform/system.h"

namespace convolt::os {
namespace {

using Record = SYSTEM_LOGICAL_PROCESSOR_INFORMATION_EX;

// Records differ in length.
template <class Visit>
void for_each_record(LOGICAL_PROCESSOR_RELATIONSHIP kind, const Visit& visit) {
  DWORD bytes = 0;
  GetLogicalProcessorInformationEx(kind, nullptr, &bytes);
  std::vector<std::byte> records(bytes);
  const auto at = [&](DWORD offset) { return reinterpret_cast<Record*>(records.data() + offset); };
  if (!GetLogicalProcessorInformationEx(kind, at(0), &bytes)) return;
  for (DWORD offset = 0; offset < bytes; offset += at(offset)->Size) visit(*at(offset));
}

// The logical CPUs of the first core of the fastest kind.
GROUP_AFFINITY performance_core() {
  GROUP_AFFINITY cpus{};
  int fastest = -1;
  for_each_record(RelationProcessorCore, [&](const Record& record) {
    if (record.Processor.EfficiencyClass <= fastest) return;
    fastest = record.Processor.EfficiencyClass;
    cpus = record.Processor.GroupMask[0];
  });
  return cpus;
}

}  // namespace

std::byte* allocate(Index bytes) {
  return static_cast<std::byte*>(_aligned_malloc(std::max<Index>(bytes, 1), kCacheLine));
}

void deallocate(std::byte* data) { _aligned_free(data); }

void start_thread(std::function<void()> body) {
  // The thread never ends, so its code must outlive a FreeLibrary.
  HMODULE library;
  GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_PIN | GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS,
                     reinterpret_cast<LPCWSTR>(&start_thread), &library);
  std::thread(std::move(body)).detach();
}

void on_fork(const ForkHandlers&) {}

std::int64_t coarse_nanoseconds() { return GetTickCount64() * 1'000'000; }

Caches cache_sizes() {
  const GROUP_AFFINITY core = performance_core();
  Caches found{};
  for_each_record(RelationCache, [&](const Record& record) {
    const CACHE_RELATIONSHIP& cache = record.Cache;
    const bool serves_core =
        cache.GroupMask.Group == core.Group && cache.GroupMask.Mask & core.Mask;
    if (serves_core && cache.Type != CacheInstruction)
      found.at_level(cache.Level) = cache.CacheSize;
  });
  return found;
}

// Intel's efficiency cores count, as on Linux: they are most of a laptop's cores.
int worker_cpus() {
  DWORD_PTR allowed = 0, existing = 0;
  GetProcessAffinityMask(GetCurrentProcess(), &allowed, &existing);
  return std::popcount(allowed);
}

bool has_arm_dot_product() {
  constexpr DWORD kArmDotProduct = 43;  // PF_ARM_V82_DP_INSTRUCTIONS_AVAILABLE, in newer headers
  return IsProcessorFeaturePresent(kArmDotProduct);
}

}  // namespace convolt::os
