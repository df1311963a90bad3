#include "platform/memory.h"

#include <algorithm>
#include <bit>
#include <mutex>
#include <vector>

#include "platform/system.h"

namespace convolt {
namespace {

// Enough for the arrays of one training step, and short enough to search on every call.
constexpr std::size_t kMaxBlocks = 64;
constexpr Index kMaxBytes = Index{512} << 20;

struct Block {
  std::byte* data;
  Index capacity;
};

std::byte* allocate(Index bytes) {
  std::byte* data = os::allocate(bytes);
  if (!data) throw std::bad_alloc();
  return data;
}

class FreeList {
 public:
  FreeList() {
    blocks_.reserve(kMaxBlocks + 1);
    const auto unlock = [] { instance().mutex_.unlock(); };
    os::on_fork(
        {.before = [] { instance().mutex_.lock(); }, .in_parent = unlock, .in_child = unlock});
  }

  // Never destroyed: arrays may outlive static destructors.
  static FreeList& instance() {
    static FreeList* list = new FreeList;
    return *list;
  }

  Block take(Index bytes) {
    // Four sizes per octave, so that requests of similar size share blocks.
    const Index capacity = round_up(bytes, Index(std::bit_floor(std::uint64_t(bytes))) / 4);
    const std::lock_guard lock(mutex_);
    // The latest block that fits is the likeliest to be in a cache still.
    const auto found = std::find_if(blocks_.rbegin(), blocks_.rend(), [&](const Block& block) {
      return block.capacity >= capacity && block.capacity <= capacity + capacity / 2;
    });
    Block block;
    if (found == blocks_.rend()) {
      block = {allocate(capacity), capacity};
    } else {
      block = *found;
      blocks_.erase(std::next(found).base());
      waiting_ -= block.capacity;
    }
    in_use_ += block.capacity;
    peak_ = std::max(peak_, in_use_);
    return block;
  }

  void give(Block block) {
    const std::lock_guard lock(mutex_);
    in_use_ -= block.capacity;
    if (block.capacity > kMaxBytes) return os::deallocate(block.data);
    blocks_.push_back(block);
    waiting_ += block.capacity;
    // A program that never used much never holds much.
    while (blocks_.size() > kMaxBlocks || waiting_ > std::min(kMaxBytes, 2 * peak_)) {
      os::deallocate(blocks_.front().data);
      waiting_ -= blocks_.front().capacity;
      blocks_.erase(blocks_.begin());
    }
  }

  void release() {
    const std::lock_guard lock(mutex_);
    for (const Block& block : blocks_) os::deallocate(block.data);
    blocks_.clear();
    waiting_ = 0;
  }

  Index waiting() {
    const std::lock_guard lock(mutex_);
    return waiting_;
  }

 private:
  std::mutex mutex_;
  std::vector<Block> blocks_;  // the oldest first
  Index waiting_ = 0, in_use_ = 0, peak_ = 0;
};

}  // namespace

Memory::Memory(Index bytes) {
  const Block block = retry_without_free_list([bytes] {
    if (bytes < kSmallestRecycledBlock) return Block{allocate(bytes), 0};
    return FreeList::instance().take(bytes);
  });
  data_ = block.data;
  capacity_ = block.capacity;
}

Memory::~Memory() {
  if (capacity_) {
    FreeList::instance().give({data_, capacity_});
  } else {
    os::deallocate(data_);
  }
}

Index recycled_bytes() { return FreeList::instance().waiting(); }

void release_recycled() { FreeList::instance().release(); }

}  // namespace convolt
