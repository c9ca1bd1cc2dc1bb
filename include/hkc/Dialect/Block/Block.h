// The block dialect.

#ifndef HKC_DIALECT_BLOCK_BLOCK_H
#define HKC_DIALECT_BLOCK_BLOCK_H

#include "hkc/Dialect/Tile/Tile.h"
#include "hkc/Layout/Layout.h"

#include "hkc/Dialect/Block/BlockDialect.h.inc"
#define GET_ATTRDEF_CLASSES
#include "hkc/Dialect/Block/BlockAttrs.h.inc"
#define GET_TYPEDEF_CLASSES
#include "hkc/Dialect/Block/BlockTypes.h.inc"
#define GET_OP_CLASSES
#include "hkc/Dialect/Block/BlockOps.h.inc"

namespace hkc::block {

/// On a loop: the name that a schedule calls it by, and the plan for overlapping its loads.
constexpr llvm::StringLiteral kLoopName = "tile.loop", kStages = "block.stages",
                              kOverlap = "block.overlap";
/// On a loop: it is unrolled; its buffers' turn advances (true on the last such loop of a
/// pipeline); its iterations are those of the grid.
constexpr llvm::StringLiteral kUnrolled = "block.unrolled", kTurns = "block.turns",
                              kParallel = "block.parallel";

/// On a loop: a producer fills some of its buffers. On a buffer: producer waves copy to it.
constexpr llvm::StringLiteral kProduced = "block.produced";
/// On a product: its second factor is mostly 1 in all lanes, so testing for that pays.
constexpr llvm::StringLiteral kUsuallyOne = "block.usually_one";
/// On a selection: its condition is mostly false in a whole wave, so testing for that pays; it is
/// `where(c, x, exp2(x))`, which one predicated instruction computes.
constexpr llvm::StringLiteral kRarely = "block.rarely", kPredicated = "block.predicated";
/// On a maximum: a lane finishes one row before it starts the next.
constexpr llvm::StringLiteral kRowByRow = "block.row_by_row";
/// On a sum: it fuses with the product that is its first operand. On an exponential: its result is
/// only summed, so it may be computed quickly, and be 0 where it would be subnormal.
constexpr llvm::StringLiteral kFused = "block.fused", kSummed = "block.summed";
/// On a buffer: the copy engine uses it in its own time, so it is never shared with another.
constexpr llvm::StringLiteral kResident = "block.resident";

/// On a loop: which of its results stay in the registers that only the matrix units compute with.
constexpr llvm::StringLiteral kPinned = "block.pinned";
/// On a staging buffer: the stores that have one of the same size take turns in one place.
constexpr llvm::StringLiteral kStaging = "block.staging";
/// On a load: the axes that may have dead positions inside the tensor.
constexpr llvm::StringLiteral kOverhangs = "block.overhangs";
/// On an atomic: it is a plain, clipped sum of whole vectors. On a staged store: it adds.
constexpr llvm::StringLiteral kAdds = "block.adds";
/// On a loop and its asynchronous dots: two groups of waves take turns to start them. On a dot, a
/// barrier or a finish: just before it, this group waits for its turn, or passes it on.
constexpr llvm::StringLiteral kTakesTurns = "block.takes_turns", kWaitsTurn = "block.waits_turn",
                              kPassesTurn = "block.passes_turn";

/// The layout of a tile, or null if it has none.
const Layout *layoutOf(mlir::Type type);
inline const Layout *layoutOf(mlir::Value value) { return layoutOf(value.getType()); }

/// `type` with the part of `layout` that its axes use. A scalar stays as it is.
mlir::Type withLayout(mlir::Type type, const Layout &layout);

/// The names of a type's axes.
llvm::SmallVector<llvm::StringRef> axisNames(mlir::Type type);

/// The buffer behind a buffer or one of its slots.
AllocOp allocOf(mlir::Value buffer);

/// The ops that use a buffer, directly or through its slots.
llvm::SmallVector<mlir::Operation *> accessesOf(AllocOp alloc);

/// The bytes that an element takes in registers and shared memory: at least one.
int bytesOf(mlir::Type type);

int64_t slotBytes(AllocOp alloc);

/// An element type as the language and the emitted source spell it.
std::string spell(mlir::Type element);

} // namespace hkc::block

#endif
