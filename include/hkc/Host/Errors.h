// The kinds of failure that decide a command's exit status.

#ifndef HKC_HOST_ERRORS_H
#define HKC_HOST_ERRORS_H

#include "hkc/Bundle/Status.h"

#include "llvm/Support/Error.h"

namespace hkc {

/// A fault in the user's program or data: exit status 1.
llvm::Error fault(const llvm::Twine &message);
/// A wrong command line: exit status 2.
llvm::Error usageError(const llvm::Twine &message);
/// A fault that diagnostics have already described.
llvm::Error reported();

llvm::Error toError(const bundle::Status &status);
/// With the runtime's message for the calling thread.
llvm::Error toError(HkcStatus status);

/// The status, if the error came from one of a launch's checks.
std::optional<HkcStatus> launchStatusOf(llvm::Error &error);

void warn(const llvm::Twine &message);

/// While it lives, this thread's warnings go to it, and not to standard error.
class WarningListener {
public:
  explicit WarningListener(std::function<void(const std::string &)> hear);
  WarningListener(const WarningListener &) = delete;
  ~WarningListener();

private:
  friend void warn(const llvm::Twine &message);
  std::function<void(const std::string &)> hear;
  WarningListener *outer;
};

/// Prints the error, if there is one.
int exitStatus(llvm::Error error);

} // namespace hkc

/// Returns from the enclosing function with the llvm::Error, if it is one.
#define HKC_RETURN_IF_ERROR(...)                                                                   \
  do {                                                                                             \
    if (llvm::Error tried = (__VA_ARGS__))                                                         \
      return tried;                                                                                \
  } while (false)

/// Declares `name` with the value of an llvm::Expected, or returns its error.
#define HKC_LET(name, ...)                                                                         \
  auto name##OrError = (__VA_ARGS__);                                                              \
  if (!name##OrError)                                                                              \
    return name##OrError.takeError();                                                              \
  auto &name = *name##OrError // NOLINT(bugprone-macro-parentheses): it is a declarator.

#endif
