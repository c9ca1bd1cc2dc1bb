// What every call of the C API shares: it must leave its host's process as it found it.

#ifndef HKC_LIB_CAPI_CALL_H
#define HKC_LIB_CAPI_CALL_H

#include "hkc/Session/Session.h"
#include "hkc/compiler.h"

namespace hkc::capi {

/// Gives the output, and tells the listener of every diagnostic.
using Work = llvm::function_ref<llvm::Expected<std::string>(const driver::Listener &)>;

/// Does the work on a large stack, and turns its warnings, its error or its crash into diagnostics.
HkcStatus call(const HkcResult **result, Work work);

/// The caller has misused the API.
llvm::Error misuse(const llvm::Twine &message);

/// A session of its own for each call, so that calls share nothing and a source does not grow.
llvm::Expected<std::unique_ptr<driver::Session>> reopen(const HkcSource *source,
                                                        const driver::Listener &listener);

} // namespace hkc::capi

#endif
