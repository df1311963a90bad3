#include "platform/fingerprint.h"

#include <algorithm>
#include <cstring>

#include "platform/threads.h"

namespace convolt {
namespace {

using Word = std::uint64_t;

// The fractional digits of the golden ratio and of pi, as any odd mix of bits would do.
constexpr Word kFirst = 0x9e3779b97f4a7c15, kSecond = 0x243f6a8885a308d3;

// Every bit of both words reaches the middle of their product, which the fold spreads.
Word mix(Word a, Word b) {
  const __uint128_t product = __uint128_t(a ^ kFirst) * (b ^ kSecond);
  return Word(product) ^ Word(product >> 64);
}

Word hash_block(const std::byte* data, Index bytes, Word seed) {
  Word chains[] = {seed, seed + 1, seed + 2, seed + 3};  // four hide the latency of a product
  const auto absorb = [&](const std::byte* line) {
#pragma GCC unroll 4
    for (int chain = 0; chain < 4; ++chain) {
      Word words[2];
      std::memcpy(words, line + chain * sizeof words, sizeof words);
      chains[chain] = mix(words[0], words[1] ^ chains[chain]);
    }
  };
  for (; bytes >= kCacheLine; bytes -= kCacheLine, data += kCacheLine) absorb(data);
  std::byte rest[kCacheLine] = {};
  std::memcpy(rest, data, bytes);
  absorb(rest);
  return mix(mix(chains[0], chains[1]), mix(chains[2], chains[3]));
}

}  // namespace

std::uint64_t fingerprint(const std::byte* data, Index bytes) {
  constexpr Index kBlock = 128 << 10;  // several microseconds
  const Index blocks = divide_up(bytes, kBlock);
  std::atomic<Word> total = bytes;
  const TaskSet tasks{blocks, double(bytes) / 8};
  parallel_region(is_worth_sharing(tasks), [&](Team& team) {
    team.run(tasks, [&](Index block, Workspace&) {
      const Index start = block * kBlock;
      total += hash_block(data + start, std::min(kBlock, bytes - start), mix(block, bytes));
    });
  });
  return total;
}

}  // namespace convolt
