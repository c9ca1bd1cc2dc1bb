// Compilation for a caller that holds its tensors itself: the C API, and `hkc jit`.

#ifndef HKC_DRIVER_JIT_H
#define HKC_DRIVER_JIT_H

#include "hkc/Host/Arguments.h"
#include "hkc/Session/Session.h"

namespace hkc::driver {

HkcRole roleOf(const EntryInfo::Parameter &parameter);

/// The entry with this name, or with none the default one. A file need not have it.
std::optional<std::string> findDefaultEntry(Session &session, llvm::StringRef name = "");

using NamedArguments = std::map<std::string, HkcArgument>;

std::map<std::string, Shape> shapesOf(const NamedArguments &given);

/// A bundle for these arguments, and for the scalars in `words`. A tensor that is left out is
/// row-major and aligned.
llvm::Expected<std::string> compileForArguments(Session &session, Request request,
                                                const NamedArguments &given, llvm::StringRef target,
                                                Assignments words = {});

/// Prints, as JSON, what can be known of the file's entries before anything is compiled.
llvm::Error printSignatures(const Request &request);

/// Writes a bundle for these arguments. A tensor is `DIMS:STRIDES:ADDRESS`, as in `64,128:128,1:0`,
/// where only the address modulo 256 matters.
llvm::Error compileForViews(Request request, const Assignments &assignments, llvm::StringRef target,
                            const std::string &output);

} // namespace hkc::driver

#endif
