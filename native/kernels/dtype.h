// The types of elements.
#pragma once

#include "platform/sizes.h"

namespace convolt {

enum class DType {
  float16,
  float32,
  float64,
  uint8,
  int8,
  uint16,
  int16,
  uint32,
  int32,
  uint64,
  int64
};

struct DTypeTraits {
  const char* name;
  Index bytes;
  DType accumulator;  // what sums of such elements are kept in
};

// In the order of DType.
constexpr DTypeTraits kDTypeTraits[] = {
    {"float16", 2, DType::float32}, {"float32", 4, DType::float32}, {"float64", 8, DType::float64},
    {"uint8", 1, DType::float32},   {"int8", 1, DType::float32},    {"uint16", 2, DType::float32},
    {"int16", 2, DType::float32},   {"uint32", 4, DType::float64},  {"int32", 4, DType::float64},
    {"uint64", 8, DType::float64},  {"int64", 8, DType::float64},
};

constexpr const char* name_of(DType dtype) { return kDTypeTraits[int(dtype)].name; }
constexpr Index size_of(DType dtype) { return kDTypeTraits[int(dtype)].bytes; }
constexpr DType accumulator_for(DType dtype) { return kDTypeTraits[int(dtype)].accumulator; }

}  // namespace convolt
