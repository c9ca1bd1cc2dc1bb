// What a compiled kernel uses, for people and for scripts.

#ifndef HKC_VARIANTS_REPORT_H
#define HKC_VARIANTS_REPORT_H

#include "hkc/Variants/Variant.h"

#include "llvm/Support/JSON.h"

namespace hkc::driver {

/// One screen: schedule, registers, spills, LDS by buffer, occupancy and the hot loops.
void printReport(const Instance &instance, const CompiledVariant &compiled, llvm::raw_ostream &out);
llvm::json::Object reportAsJson(const Instance &instance, const CompiledVariant &compiled);

/// Whether the user wrote the kernel, so that a schedule block can name it.
bool isInSource(tile::KernelOp kernel);
/// The name that a schedule block calls the kernel by.
std::string sourceName(const Instance &instance, size_t kernel);

} // namespace hkc::driver

#endif
