// The part of system.h that Linux and macOS share.
#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>

#include <cstdlib>
#include <thread>

#include "platform/system.h"

namespace convolt::os {
namespace {

// A new thread inherits the signal mask of the one that starts it.
class SignalsBlocked {
 public:
  SignalsBlocked() {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous_);
  }
  ~SignalsBlocked() { pthread_sigmask(SIG_SETMASK, &previous_, nullptr); }

 private:
  sigset_t previous_;
};

}  // namespace

std::byte* allocate(Index bytes) {
  constexpr Index kHugePage = 2 << 20;
  const bool huge = bytes >= kHugePage;
  void* data = nullptr;
  if (posix_memalign(&data, huge ? kHugePage : kCacheLine, bytes)) return nullptr;
#if defined(MADV_HUGEPAGE)
  if (huge) madvise(data, bytes, MADV_HUGEPAGE);
#endif
  return static_cast<std::byte*>(data);
}

void deallocate(std::byte* data) { std::free(data); }

void start_thread(std::function<void()> body) {
  const SignalsBlocked blocked;
  std::thread(std::move(body)).detach();
}

void on_fork(const ForkHandlers& handlers) {
  pthread_atfork(handlers.before, handlers.in_parent, handlers.in_child);
}

}  // namespace convolt::os
