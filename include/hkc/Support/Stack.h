// Room for deep recursion, whatever stack the caller has.

#ifndef HKC_SUPPORT_STACK_H
#define HKC_SUPPORT_STACK_H

#include "llvm/ADT/STLFunctionalExtras.h"

#include <pthread.h>

namespace hkc {

/// Several times what the front end's deepest nesting takes without optimisation.
inline constexpr size_t largeStackBytes = 32 << 20;

/// Runs `action` on a thread with such a stack, and waits. This thread does if it is one, or if the
/// system has no other to give; llvm::thread would then end the process.
inline void withLargeStack(llvm::function_ref<void()> action) {
  static thread_local bool isOnLargeStack = false;
  if (isOnLargeStack)
    return action();
  auto start = [](void *given) -> void * {
    isOnLargeStack = true;
    (*static_cast<llvm::function_ref<void()> *>(given))();
    return nullptr;
  };
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, largeStackBytes);
  if (pthread_t thread; pthread_create(&thread, &attributes, start, &action) == 0)
    pthread_join(thread, nullptr);
  else
    action();
  pthread_attr_destroy(&attributes);
}

} // namespace hkc

#endif
