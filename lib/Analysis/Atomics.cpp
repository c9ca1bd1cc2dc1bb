// Finds the atomics that order nothing, and whose updates commute.

#include "hkc/Analysis/Atomics.h"

#include "hkc/Analysis/Index.h"
#include "hkc/Analysis/Ordering.h"

using namespace mlir;

namespace hkc {

Atomics::Atomics(Kernel kernel) {
  kernel->walk([&](Operation *op) {
    storesPlainly |= isa<tile::StoreOp>(op);
    auto load = dyn_cast<tile::LoadOp>(op);
    // Other ranks may write a symmetric tensor.
    readsWrites |= load && (Kernel::isWritten(load.getTensor()) ||
                            (tile::isMarked(load.getTensor(), tile::kSymmetric) &&
                             kernel.parameter(load.getTensor()).getRole() != tile::Role::In));
  });
  unordered = !kernel.op->hasAttr(tile::kMeets);
  kernel->walk([&](Operation *op) {
    auto atomic = dyn_cast<tile::AtomicOp>(op);
    unordered &= !isa<tile::FenceOp, tile::OnOp>(op) &&
                 (!atomic || (orderOf(atomic) == tile::Order::Relaxed &&
                              atomic.getKind() != tile::AtomicKind::Wait &&
                              !tile::appendsToLog(atomic.getKind()) &&
                              !tile::isMarked(atomic.getTensor(), tile::kFlags)));
  });
}

tile::Order Atomics::orderOf(tile::AtomicOp op) const {
  bool matters =
      readsWrites || (storesPlainly && (!op->use_empty() || op.getScope() == tile::Scope::System));
  return op.getOrder() == tile::Order::Inferred && !matters ? tile::Order::Relaxed : op.getOrder();
}

std::optional<tile::ReduceKind> Atomics::reductionOf(tile::AtomicOp op) const {
  // Narrower floats round at each update.
  if (!unordered || !op->use_empty() || block::bytesOf(op.getType()) < 4 ||
      !llvm::all_of(accessesOf(op.getTensor()), [&](Operation *access) {
        auto other = dyn_cast<tile::AtomicOp>(access);
        return other && other.getKind() == op.getKind() && other->use_empty();
      }))
    return std::nullopt;
  switch (op.getKind()) {
  case tile::AtomicKind::Add:
    return tile::ReduceKind::Sum;
  case tile::AtomicKind::Max:
    return tile::ReduceKind::Max;
  case tile::AtomicKind::Min:
    return tile::ReduceKind::Min;
  default:
    return std::nullopt;
  }
}

bool Atomics::gainsFromPersistence(tile::AtomicOp op) const {
  std::optional<tile::ReduceKind> kind = reductionOf(op);
  if (!kind)
    return false;
  if (kind == tile::ReduceKind::Sum && isHistogram(op.getTensor(), op.getIndices()))
    return true;
  Operation *scope = op->getParentOp();
  while (isa<scf::ForOp>(scope))
    scope = scope->getParentOp();
  return isa<tile::GridOp>(scope) && succeeded(invariantIndices(op, scope));
}

FailureOr<SetVector<Operation *>> invariantIndices(tile::AtomicOp op, Operation *scope) {
  return sliceWithin(scope, op.getIndices(), {},
                     llvm::IsaPred<tile::AxisOp, tile::MapOp, tile::ConstantOp, tile::BroadcastOp>);
}

bool isHistogram(Value tensor, ValueRange indices) {
  return indices.size() == 1 && tile::elementOf(tensor.getType()).isInteger(32) &&
         !Affine(indices[0]).tiles.empty();
}

} // namespace hkc
