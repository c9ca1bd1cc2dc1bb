// The patterns that every target shares, a file for each kind of work.

#ifndef HKC_LIB_CONVERSION_BLOCKTOWAVE_PATTERNS_H
#define HKC_LIB_CONVERSION_BLOCKTOWAVE_PATTERNS_H

#include "hkc/Distribution/Atoms.h"

namespace hkc {

void addControlFlowPatterns(mlir::RewritePatternSet &patterns, const Parts &parts);
void addGlobalMemoryPatterns(mlir::RewritePatternSet &patterns, const Parts &parts);
void addOrderingPatterns(mlir::RewritePatternSet &patterns, const Parts &parts);
void addRegisterPatterns(mlir::RewritePatternSet &patterns, const Parts &parts);
void addScanPatterns(mlir::RewritePatternSet &patterns, const Parts &parts);
void addSharedMemoryPatterns(mlir::RewritePatternSet &patterns, const Parts &parts);
void addTradePatterns(mlir::RewritePatternSet &patterns, const Parts &parts);
std::unique_ptr<Extension> createRarePaths(const Parts &parts);

} // namespace hkc

#endif
