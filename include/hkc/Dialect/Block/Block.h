// The block dialect.

#ifndef HKC_DIALECT_BLOCK_BLOCK_H
#define HKC_DIALECT_BLOCK_BLOCK_H

#include "hkc/Dialect/Hkc/Hkc.h"
#include "hkc/Layout/Layout.h"

#include "hkc/Dialect/Block/BlockDialect.h.inc"
#define GET_ATTRDEF_CLASSES
#include "hkc/Dialect/Block/BlockAttrs.h.inc"
#define GET_TYPEDEF_CLASSES
#include "hkc/Dialect/Block/BlockTypes.h.inc"
#define GET_OP_CLASSES
#include "hkc/Dialect/Block/BlockOps.h.inc"

namespace hkc::block {

/// On a loop: the name that a schedule calls it by.
constexpr llvm::StringLiteral kLoopName = "tile.loop";
/// The marks on ops of other dialects, which BlockOps.td describes.
constexpr llvm::StringLiteral kFused = "block.fused", kSummed = "block.summed",
                              kUsuallyOne = "block.usually_one", kRarely = "block.rarely",
                              kPredicated = "block.predicated", kParallel = "block.parallel",
                              kUnrolled = "block.unrolled", kTurns = "block.turns",
                              kKept = "block.kept", kPinned = "block.pinned", kPlan = "block.plan",
                              kStep = "block.step";

/// The axes along which threads, and waves, keep partial results apart. No kernel declares them.
constexpr llvm::StringLiteral kThreadAxis = "hk_thread", kWaveAxis = "hk_wave";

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

/// For an op that fills a resident buffer, as TMA or the producer's lanes do: its operands for that
/// buffer and for the ring that it signals.
struct Fill {
  mlir::OpOperand *buffer;
  mlir::MutableOperandRange ring;
};
std::optional<Fill> fillOf(mlir::Operation *op);

/// The digit that tells apart the two elements of a byte, if `read` unpacks them.
Digit pairDigitOf(ReadOp read);

/// Whether the waves that share `axis` hold its highest digits, as a scan needs.
bool wavesAreHighest(const Layout &layout, llvm::StringRef axis);

/// The bytes that an element takes in registers and shared memory: at least one.
int bytesOf(mlir::Type type);

int64_t slotBytes(AllocOp alloc);

/// An element type as the language and the emitted source spell it.
std::string spell(mlir::Type element);

} // namespace hkc::block

#endif
