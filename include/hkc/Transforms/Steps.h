// The steps from the tile level to the wave level, in order, as functions. Passes.td describes
// each, and registers it as a pass.

#ifndef HKC_TRANSFORMS_STEPS_H
#define HKC_TRANSFORMS_STEPS_H

#include "hkc/Analysis/Kernel.h"
#include "hkc/Dialect/Wave/Wave.h"

namespace hkc {

/// Fails if there is no such target.
mlir::LogicalResult setTarget(Kernel kernel, llvm::StringRef name);
/// Checks the schedule, and settles tile sizes, waves and stages. The kernel names its target.
/// `shrink` passes over that many of the largest defaults that fit.
mlir::LogicalResult bindSchedule(Kernel kernel, int shrink);
mlir::LogicalResult mapGrid(Kernel kernel);
mlir::LogicalResult convertTileToBlock(Kernel kernel);
mlir::LogicalResult relaxArithmetic(Kernel kernel);
mlir::LogicalResult foldScales(Kernel kernel);
mlir::LogicalResult placeOperands(Kernel kernel);
mlir::LogicalResult propagateLayouts(Kernel kernel);
mlir::LogicalResult deferSums(Kernel kernel);
mlir::LogicalResult lowerExchanges(Kernel kernel);
mlir::LogicalResult solveSwizzles(Kernel kernel);
mlir::LogicalResult specialiseWaves(Kernel kernel);
mlir::LogicalResult deferDots(Kernel kernel);
mlir::LogicalResult pipelineLoops(Kernel kernel);
mlir::LogicalResult allocateShared(Kernel kernel);
mlir::LogicalResult insertBarriers(Kernel kernel);
mlir::LogicalResult pinSums(Kernel kernel);
mlir::LogicalResult splitRoles(Kernel kernel);
mlir::LogicalResult finishDots(Kernel kernel);
/// Builds the new kernel just before the old one, which it leaves to the caller.
wave::KernelOp convertBlockToWave(Kernel kernel);
void countWaits(wave::KernelOp kernel);

/// From `mapGrid` to `allocateShared`: after these, the kernel's needs are known.
mlir::LogicalResult planBlock(Kernel kernel);

/// Refuses settings that mean nothing, whatever the tile sizes.
mlir::LogicalResult checkSchedule(Kernel kernel);

} // namespace hkc

#endif
