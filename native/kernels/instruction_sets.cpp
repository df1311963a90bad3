#include "kernels/instruction_sets.h"

#include <cstdlib>

#include "platform/cpu.h"

namespace convolt {

// Each is defined by one compilation of kernels.cpp.
extern const InstructionSet avx512, avx2, neon, portable;
// And each of these by one of integers.cpp.
extern const IntegerKernels avx512_integers, avx512_dot_integers, avx2_integers, avx2_dot_integers,
    neon_integers, neon_dot_integers, portable_integers;

namespace {

std::vector<const InstructionSet*> find_supported() {
  std::vector<const InstructionSet*> found;
#if defined(__x86_64__)
  const CpuFeatures features = cpu_features();
  if (features.avx512) found.push_back(&avx512);
  if (features.avx2) found.push_back(&avx2);
#elif defined(__aarch64__)
  found.push_back(&neon);
#endif
  found.push_back(&portable);
  return found;
}

IntegerKernels priced(IntegerKernels kernels, double pair_cost, double quad_cost = 1) {
  kernels.pair_cost = pair_cost;
  kernels.quad_cost = quad_cost;
  return kernels;
}

// A dot product is as quick as a multiply-add of floats. Without one, pairs need a further
// addition, and what that costs follows from the ports that the two can use.
IntegerKernels find_integers([[maybe_unused]] const InstructionSet* set) {
  [[maybe_unused]] const CpuFeatures features = cpu_features();
#if defined(__x86_64__)
  if (set == &avx512) {
    return features.avx512_vnni ? priced(avx512_dot_integers, 1) : priced(avx512_integers, 2);
  }
  if (set == &avx2 && features.avx_vnni) return priced(avx2_dot_integers, 1);
  if (set == &avx2) return priced(avx2_integers, features.is_amd ? features.vaes ? 1.3 : 2 : 1.5);
#elif defined(__aarch64__)
  if (set == &neon) return priced(features.arm_dot_product ? neon_dot_integers : neon_integers, 4);
#endif
  return priced(portable_integers, 5, 12);
}

const InstructionSet& find_by_name(const std::string& name) {
  std::string names;
  for (const InstructionSet* set : instruction_sets()) {
    if (name == set->name) return *set;
    if (!names.empty()) names += ", ";
    names += set->name;
  }
  throw std::invalid_argument("CONVOLT_ISA is '" + name +
                              "', expected one that this CPU runs: " + names);
}

const InstructionSet& find_default() {
  const char* name = std::getenv("CONVOLT_ISA");
  return name && *name ? find_by_name(name) : *instruction_sets().front();
}

}  // namespace

const std::vector<const InstructionSet*>& instruction_sets() {
  static const auto supported = find_supported();
  return supported;
}

const InstructionSet& instruction_set(const std::string& name) {
  if (!name.empty()) return find_by_name(name);
  static const InstructionSet& default_set = find_default();
  return default_set;
}

const IntegerKernels& integers_beside(const Kernels& floats) {
  static const auto all = [] {
    std::vector<IntegerKernels> found;
    for (const InstructionSet* set : instruction_sets()) found.push_back(find_integers(set));
    return found;
  }();
  for (std::size_t index = 0; index < all.size(); ++index) {
    if (&instruction_sets()[index]->floats == &floats) return all[index];
  }
  throw std::invalid_argument("no integer kernels go with these");
}

const Kernels& kernels_for(const InstructionSet& set, DType accumulator) {
  if (accumulator == DType::float32) return set.floats;
  if (accumulator == DType::float64) return set.doubles;
  throw std::invalid_argument(std::string("no kernel sums in ") + name_of(accumulator));
}

}  // namespace convolt
