#include "kernels/instruction_sets.h"

#include <cstdlib>

#include "platform/cpu.h"

namespace convolt {

// Each is defined by one compilation of kernels.cpp.
extern const InstructionSet avx512, avx2, neon, portable;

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

const Kernels& kernels_for(const InstructionSet& set, DType accumulator) {
  if (accumulator == DType::float32) return set.floats;
  if (accumulator == DType::float64) return set.doubles;
  throw std::invalid_argument(std::string("no kernel sums in ") + name_of(accumulator));
}

}  // namespace convolt
