// The wave dialect.

#ifndef HKC_DIALECT_WAVE_WAVE_H
#define HKC_DIALECT_WAVE_WAVE_H

#include "hkc/Dialect/Tile/Tile.h"

#include "mlir/Interfaces/LoopLikeInterface.h"

namespace hkc::wave {

/// Whether `type` is one of the language's element types; or that, or a vector of one.
bool isScalar(mlir::Type type);
bool isData(mlir::Type type);
/// The elements of a vector; a scalar is one.
int64_t lengthOf(mlir::Type data);

struct GlobalMemory : mlir::SideEffects::Resource::Base<GlobalMemory> {
  llvm::StringRef getName() final { return "global"; }
};
struct SharedMemory : mlir::SideEffects::Resource::Base<SharedMemory> {
  llvm::StringRef getName() final { return "shared"; }
};
/// Written by every op that must stay where it is, though it may touch no memory.
struct ProgramOrder : mlir::SideEffects::Resource::Base<ProgramOrder> {
  llvm::StringRef getName() final { return "order"; }
};

/// The op adds one to the counter of copies in flight.
template <class Op>
class Counted : public mlir::OpTrait::TraitBase<Op, Counted> {};

/// On a `tile.map`: nothing overflows.
constexpr llvm::StringLiteral kExact = "exact";
/// On an `scf.for`: the last step may take its variable past the largest value of its type; the
/// loop is unrolled.
constexpr llvm::StringLiteral kMayOverflow = "may_overflow", kUnrolled = "unrolled";
/// On an `scf.if` of a task: its first block is the producer's, and its second the other waves'.
constexpr llvm::StringLiteral kRoles = "roles";

} // namespace hkc::wave

#include "hkc/Dialect/Wave/WaveDialect.h.inc"
#include "hkc/Dialect/Wave/WaveEnums.h.inc"
#define GET_ATTRDEF_CLASSES
#include "hkc/Dialect/Wave/WaveAttrs.h.inc"
#define GET_TYPEDEF_CLASSES
#include "hkc/Dialect/Wave/WaveTypes.h.inc"
#define GET_OP_CLASSES
#include "hkc/Dialect/Wave/WaveOps.h.inc"

#endif
