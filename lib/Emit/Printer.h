// The parts of the printer that a persistent kernel is also made with.

#ifndef HKC_LIB_EMIT_PRINTER_H
#define HKC_LIB_EMIT_PRINTER_H

#include "Prelude.h"

#include "hkc/Emit/Source.h"

#include <map>

namespace hkc {

/// Each function that the kernel calls, with its definition if the target wrote it for a matrix
/// step.
using Helpers = std::map<std::string, std::string>;

/// Null, with an error, if there is no such target.
const Target *targetOf(wave::KernelOp kernel);

/// A C++ identifier that resembles `name`, and is none of those that the implementation keeps.
std::string identifierFor(llvm::StringRef name);

/// The same for a kernel, whose name the prelude must not have either.
std::string symbolFor(llvm::StringRef name, const Prelude &prelude);

/// A task's tensor maps lie in the plan.
std::string spellParameter(wave::KernelOp kernel, mlir::Type type);

std::string kernelHead(wave::WorkgroupAttr size);

/// Adds what the function calls to `helpers`.
mlir::FailureOr<Source> printFunction(wave::KernelOp kernel, const Prelude &prelude,
                                      llvm::StringRef symbol, Helpers &helpers);

/// Puts the code of `body` into a namespace with all that it calls.
Source enclose(wave::WorkgroupAttr size, const Prelude &prelude, const Helpers &defined,
               const Source &body, llvm::StringRef preamble, llvm::ArrayRef<std::string> notes);

} // namespace hkc

#endif
