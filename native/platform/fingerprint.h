#pragma once

#include "platform/sizes.h"

namespace convolt {

// A hash at the speed of memory, which tells whether weights have changed since they were packed.
// It is no defence against someone who wants a collision.
std::uint64_t fingerprint(const std::byte* data, Index bytes);

}  // namespace convolt
