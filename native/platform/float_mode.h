// The floating-point mode that kernels run in.
#pragma once

#include <cstdint>

#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

namespace convolt {

// Subnormal numbers cost about a hundred cycles each, unless they are flushed to zero.
enum class Subnormals { flush, keep };

// While it lives, this thread rounds to nearest and traps nothing. The caller's mode and flags come
// back afterwards.
class FloatMode {
 public:
  explicit FloatMode(Subnormals subnormals = Subnormals::flush) : saved_(read()) {
    write(subnormals == Subnormals::flush ? kFlushing : kPlain);
  }
  FloatMode(const FloatMode&) = delete;
  ~FloatMode() { write(saved_); }

 private:
#if defined(__x86_64__)
  using State = unsigned;
  static constexpr State kPlain = 0x1f80;              // exceptions masked
  static constexpr State kFlushing = kPlain | 0x8040;  // subnormals out and in
  static State read() { return _mm_getcsr(); }
  static void write(State state) { _mm_setcsr(state); }
#elif defined(__aarch64__)
  struct State {
    std::uint64_t control, status;
  };
  static constexpr State kPlain{0, 0}, kFlushing{1 << 24, 0};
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
  static constexpr State kPlain = 0, kFlushing = 0;
  static State read() { return 0; }
  static void write(State) {}
#endif

  State saved_;
};

}  // namespace convolt
