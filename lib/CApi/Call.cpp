// Runs one call, and owns its result.

#include "Call.h"

#include "hkc/Host/Errors.h"
#include "hkc/Support/Stack.h"
#include "hkc/Toolchain/Recovery.h"

#include <deque>
#include <mutex>
#include <shared_mutex>

using namespace hkc;
using Severity = mlir::DiagnosticSeverity;

namespace {

HkcSeverity severityOf(const SourceMessage &message) {
  switch (message.severity) {
  case Severity::Note:
    return HKC_SEVERITY_NOTE;
  case Severity::Remark:
    return HKC_SEVERITY_REMARK;
  case Severity::Warning:
    return HKC_SEVERITY_WARNING;
  default:
    return HKC_SEVERITY_ERROR;
  }
}

class Result : public HkcResult {
public:
  Result(std::string givenBytes, std::vector<SourceMessage> givenMessages)
      : HkcResult{}, bytes(std::move(givenBytes)), messages(std::move(givenMessages)) {
    for (const SourceMessage &message : messages)
      text += message.rendered;
    output = bytes.c_str();
    outputBytes = bytes.size();
    diagnostics = view(messages);
    diagnosticCount = messages.size();
    rendered = text.c_str();
  }

private:
  const HkcDiagnostic *view(const std::vector<SourceMessage> &list) {
    std::vector<HkcDiagnostic> &viewed = views.emplace_back();
    for (const SourceMessage &message : list)
      viewed.push_back({severityOf(message), int32_t(message.line), int32_t(message.column),
                        message.file.c_str(), message.text.c_str(), message.rendered.c_str(),
                        view(message.notes), message.notes.size()});
    return viewed.data();
  }

  std::string bytes, text;
  std::vector<SourceMessage> messages;
  std::deque<std::vector<HkcDiagnostic>> views;
};

/// A child of `fork` has only the thread that called it, so no other may be inside LLVM then, where
/// it may hold a lock.
class ForkGate {
public:
  static std::shared_lock<std::shared_mutex> enter() {
    std::scoped_lock queue(gate.entrance);
    return std::shared_lock(gate.calls);
  }

private:
  static void close() {
    gate.entrance.lock();
    gate.calls.lock();
  }
  static void openInParent() {
    gate.calls.unlock();
    gate.entrance.unlock();
  }
  /// A lock knows its owner by an id that has changed.
  static void openInChild() { std::construct_at(&gate); }

  /// Keeps a stream of calls from making `fork` wait for ever.
  std::mutex entrance;
  std::shared_mutex calls;
  static ForkGate gate;
  static inline const int registered = pthread_atfork(close, openInParent, openInChild);
};

ForkGate ForkGate::gate;

/// A message with no place, as the command prints it.
SourceMessage plainMessage(Severity severity, const std::string &text) {
  std::string kind = severity == Severity::Error ? "error" : "warning";
  return {.severity = severity, .text = text, .rendered = "hkc: " + kind + ": " + text + "\n"};
}

} // namespace

llvm::Error capi::misuse(const llvm::Twine &message) {
  return toError(bundle::fail(HKC_ERROR_ARGUMENT, message.str()));
}

HkcStatus capi::call(const HkcResult **result, Work work) {
  auto inside = ForkGate::enter();
  HkcStatus status = HKC_ERROR_COMPILE;
  std::string output, failure;
  std::vector<SourceMessage> messages;
  withLargeStack([&] {
    WarningListener warnings([&](const std::string &text) {
      messages.push_back(plainMessage(Severity::Warning, text));
    });
    std::optional<std::string> crash = toolchain::recoverFrom([&] {
      llvm::Error error = work([&](SourceMessage message) {
                            messages.push_back(std::move(message));
                          }).moveInto(output);
      status = error ? launchStatusOf(error).value_or(HKC_ERROR_COMPILE) : HKC_OK;
      failure = toString(std::move(error));
    });
    if (crash)
      failure = "hkc crashed" + (crash->empty() ? "" : ": " + *crash) +
                ". Please report this, with the source and the options.";
  });
  bool hasError = llvm::is_contained(llvm::map_range(messages, severityOf), HKC_SEVERITY_ERROR);
  if (!failure.empty() || (status != HKC_OK && !hasError))
    messages.push_back(plainMessage(Severity::Error, failure.empty() ? "it failed" : failure));
  if (result)
    *result = new Result(std::move(output), std::move(messages));
  return status;
}

void hkcResultRelease(const HkcResult *result) { delete static_cast<const Result *>(result); }
