// Memory for results, workspaces and packed weights. Fresh pages fault when first touched, which
// costs as much as a light convolution, so large blocks come back through a bounded free list.
#pragma once

#include <new>
#include <utility>

#include "platform/sizes.h"

namespace convolt {

// Below this size malloc reuses its own pages.
constexpr Index kSmallestRecycledBlock = 64 << 10;

// Uninitialised bytes, aligned to a cache line.
class Memory {
 public:
  Memory() = default;
  explicit Memory(Index bytes);
  Memory(Memory&& other) noexcept { *this = std::move(other); }
  Memory& operator=(Memory&& other) noexcept {
    std::swap(data_, other.data_);
    std::swap(capacity_, other.capacity_);
    return *this;
  }
  ~Memory();

  std::byte* data() const { return data_; }

 private:
  std::byte* data_ = nullptr;
  Index capacity_ = 0;
};

// The bytes that wait in the free list.
Index recycled_bytes();
// Gives them back to the system.
void release_recycled();

// Returns attempt(). If that finds no memory, it empties the free list and tries once more.
template <class Attempt>
auto retry_without_free_list(const Attempt& attempt) {
  try {
    return attempt();
  } catch (const std::bad_alloc&) {
    release_recycled();
    return attempt();
  }
}

}  // namespace convolt
