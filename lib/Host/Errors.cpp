// Creates and prints a command's errors.

#include "hkc/Host/Errors.h"

#include "llvm/Support/WithColor.h"

using namespace llvm;

namespace {

constexpr int faultStatus = 1, usageStatus = 2;

class UsageError : public ErrorInfo<UsageError, StringError> {
public:
  using ErrorInfo::ErrorInfo;
  static inline char ID = 0;
};

class LaunchError : public ErrorInfo<LaunchError, StringError> {
public:
  explicit LaunchError(const hkc::bundle::Status &status)
      : ErrorInfo(status.message, inconvertibleErrorCode()), code(status.code) {}
  static inline char ID = 0;
  HkcStatus code;
};

thread_local hkc::WarningListener *listener = nullptr;

} // namespace

Error hkc::fault(const Twine &message) { return createStringError(message); }

Error hkc::usageError(const Twine &message) {
  return make_error<UsageError>(message, inconvertibleErrorCode());
}

Error hkc::reported() { return createStringError(""); }

Error hkc::toError(const bundle::Status &status) {
  if (is_contained({HKC_ERROR_ARGUMENT, HKC_ERROR_SHAPE, HKC_ERROR_NO_VARIANT}, status.code))
    return make_error<LaunchError>(status);
  return status.failed() ? fault(status.message) : Error::success();
}

Error hkc::toError(HkcStatus status) {
  return status != HKC_OK ? fault(hkcLastError()) : Error::success();
}

std::optional<HkcStatus> hkc::launchStatusOf(Error &error) {
  std::optional<HkcStatus> status;
  error = handleErrors(std::move(error), [&](std::unique_ptr<LaunchError> refusal) {
    status = refusal->code;
    return Error(std::move(refusal));
  });
  return status;
}

void hkc::warn(const Twine &message) {
  if (listener)
    listener->hear(message.str());
  else
    WithColor::warning(errs(), "hkc") << message << '\n';
}

hkc::WarningListener::WarningListener(std::function<void(const std::string &)> hear)
    : hear(std::move(hear)), outer(std::exchange(listener, this)) {}

hkc::WarningListener::~WarningListener() { listener = outer; }

int hkc::exitStatus(Error error) {
  if (!error)
    return 0;
  int status = error.isA<UsageError>() ? usageStatus : faultStatus;
  std::string message = toString(std::move(error));
  outs().flush();
  if (!message.empty())
    WithColor::error(errs(), "hkc") << message << '\n';
  return status;
}
