#pragma once

#include <cstdint>

#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

namespace convolt {

// While it lives, this thread rounds to nearest, traps nothing, and flushes subnormals, which
// would otherwise cost a hundred cycles each. The caller's mode and flags come back afterwards.
class FloatMode {
 public:
  FloatMode() : saved_(read()) { write(kOurs); }
  FloatMode(const FloatMode&) = delete;
  ~FloatMode() { write(saved_); }

 private:
#if defined(__x86_64__)
  using State = unsigned;
  static constexpr State kOurs = 0x1f80 | 0x8040;  // exceptions masked | subnormals out and in
  static State read() { return _mm_getcsr(); }
  static void write(State state) { _mm_setcsr(state); }
#elif defined(__aarch64__)
  struct State {
    std::uint64_t control, status;
  };
  static constexpr State kOurs{1 << 24, 0};  // flush to zero
  static State read() {
    State state;
    asm volatile("mrs %0, fpcr\n mrs %1, fpsr" : "=r"(state.control), "=r"(state.status));
    return state;
  }
  static void write(State state) {
    asm volatile("msr fpcr, %0\n msr fpsr, %1" ::"r"(state.control), "r"(state.status) : "memory");
  }
#else
  using State = int;
  static constexpr State kOurs = 0;
  static State read() { return 0; }
  static void write(State) {}
#endif

  State saved_;
};

}  // namespace convolt
