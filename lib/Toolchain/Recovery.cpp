// LLVM's crash recovery and its handler of fatal errors belong to the process, so they are counted.

#include "hkc/Toolchain/Recovery.h"

#include "llvm/Support/CrashRecoveryContext.h"
#include "llvm/Support/Process.h"
#include "llvm/Support/SaveAndRestore.h"

#include <mutex>

static std::mutex usersMutex;
static int users = 0;
static thread_local std::string *fatalReason = nullptr;

static void recordFatalError(void * /*data*/, const char *reason, bool /*crashDiagnostics*/) {
  if (fatalReason)
    *fatalReason = reason;
  else
    llvm::errs() << "LLVM ERROR: " << reason << '\n';
  // Under RunSafely this returns from that call.
  llvm::sys::Process::Exit(1);
}

std::optional<std::string> hkc::toolchain::recoverFrom(llvm::function_ref<void()> action) {
  if (std::scoped_lock lock(usersMutex); users++ == 0) {
    llvm::install_fatal_error_handler(recordFatalError);
    llvm::CrashRecoveryContext::Enable();
  }
  std::string reason;
  llvm::SaveAndRestore own(fatalReason, &reason);
  bool survived = llvm::CrashRecoveryContext().RunSafely(action);
  if (std::scoped_lock lock(usersMutex); --users == 0) {
    llvm::CrashRecoveryContext::Disable();
    llvm::remove_fatal_error_handler();
  }
  return survived ? std::nullopt : std::optional(reason);
}
