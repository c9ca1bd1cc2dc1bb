// The state of LLVM that the whole process shares.

#ifndef HKC_TOOLCHAIN_TARGETS_H
#define HKC_TOOLCHAIN_TARGETS_H

#include "llvm-c/Target.h"
#include "llvm/Support/CommandLine.h"

#include <mutex>
#include <shared_mutex>

namespace hkc::toolchain {

/// LLVM's options and LLD's state belong to the process, and a link resets the options. So
/// compilations share this, and a link runs alone.
inline std::shared_mutex &processMutex() {
  static std::shared_mutex mutex;
  return mutex;
}

/// For speed only. libTooling ignores `-mllvm`.
inline void setOptions() {
  // LLVM 22 turns arrays into long vectors before their loops are unrolled, and then copies parts
  // of those. From sm_100 on it keeps pairs of `f32` in 64-bit registers, which ptxas then copies
  // into and out of an accumulator's four at every step.
  for (llvm::StringRef name : {"disable-promote-alloca-to-vector", "nvptx-no-f32x2"})
    if (llvm::cl::Option *option = llvm::cl::getRegisteredOptions().lookup(name))
      option->addOccurrence(0, name, "true");
}

inline void registerBackEnds() {
  static std::once_flag once;
  std::call_once(once, [] {
    LLVMInitializeAMDGPUTargetInfo();
    LLVMInitializeAMDGPUTarget();
    LLVMInitializeAMDGPUTargetMC();
    LLVMInitializeAMDGPUAsmPrinter();
    LLVMInitializeAMDGPUAsmParser();
    LLVMInitializeNVPTXTargetInfo();
    LLVMInitializeNVPTXTarget();
    LLVMInitializeNVPTXTargetMC();
    LLVMInitializeNVPTXAsmPrinter();
    setOptions();
  });
}

} // namespace hkc::toolchain

#endif
