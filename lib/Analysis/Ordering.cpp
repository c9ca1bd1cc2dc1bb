// Finds the releases, acquires and waits of a kernel, at the tile level or the block level.

#include "hkc/Analysis/Ordering.h"

using namespace mlir;

namespace hkc {

static bool contains(Operation *scope, function_ref<bool(Operation *)> wanted) {
  return scope
      ->walk([&](Operation *op) {
        return wanted(op) ? WalkResult::interrupt() : WalkResult::advance();
      })
      .wasInterrupted();
}

static std::pair<tile::Order, tile::Scope> orderingOf(Operation *op) {
  return TypeSwitch<Operation *, std::pair<tile::Order, tile::Scope>>(op)
      .Case<tile::AtomicOp, block::AtomicOp, tile::FenceOp>(
          [](auto ordered) { return std::pair(ordered.getOrder(), ordered.getScope()); })
      .Default({tile::Order::Relaxed, tile::Scope::Workgroup});
}

static bool isUpdate(Operation *op) {
  auto atomic = dyn_cast<tile::AtomicOp>(op);
  return isa<tile::StoreOp>(op) || (atomic && atomic.getKind() != tile::AtomicKind::Load &&
                                    atomic.getKind() != tile::AtomicKind::Wait);
}

SmallVector<Operation *> accessesOf(Value tensor) {
  SmallVector<Operation *> accesses;
  for (Operation *user : tile::baseOf(tensor).getUsers()) {
    if (isa<tile::OnOp>(user))
      llvm::append_range(accesses, user->getUsers());
    else if (!isa<tile::ShapeOp>(user))
      accesses.push_back(user);
  }
  return accesses;
}

bool releasesIn(Operation *scope) {
  return contains(scope, [](Operation *op) {
    auto meet = dyn_cast<block::MeetOp>(op);
    return tile::releases(orderingOf(op).first) || (meet && meet.getFenced() && meet.getCloses());
  });
}

bool changesIn(Operation *scope, Value tensor) {
  bool isWritten = false;
  for (Operation *access : accessesOf(tensor))
    if (isa<tile::StoreOp, tile::AtomicOp, block::StoreOp, block::AtomicOp>(access)) {
      if (scope->isAncestor(access))
        return true;
      isWritten = true;
    }
  Kernel kernel = cast<tile::KernelOp>(tile::baseOf(tensor).getParentBlock()->getParentOp());
  if (!isWritten && kernel.parameter(tensor).getRole() == tile::Role::In &&
      !tile::isMarked(tensor, tile::kSymmetric) && !tile::isMarked(tensor, tile::kWrittenBeside))
    return false;
  return contains(scope, [&](Operation *op) {
    auto meet = dyn_cast<block::MeetOp>(op);
    tile::Order order = orderingOf(op).first;
    return tile::acquires(order) || (isWritten && order == tile::Order::Inferred) ||
           (meet && meet.getFenced() && !meet.getCloses());
  });
}

bool mayChange(Value tensor) {
  return changesIn(tile::baseOf(tensor).getParentBlock()->getParentOp(), tensor);
}

bool readsPeersAtOnce(Kernel kernel) {
  bool acquires = contains(kernel.op, [](Operation *op) {
    auto [order, scope] = orderingOf(op);
    return tile::acquires(order) && scope == tile::Scope::System;
  });
  return contains(kernel.op, [&](Operation *op) {
    auto load = dyn_cast<tile::LoadOp>(op);
    return load && load.getTensor().getDefiningOp<tile::OnOp>() &&
           (!acquires || kernel.parameter(load.getTensor()).getRole() == tile::Role::In);
  });
}

bool leavesWritesUnreleased(Kernel kernel) {
  auto isReleased = [](Operation *write) {
    for (Operation *op = write; !isa<tile::KernelOp>(op); op = op->getParentOp())
      for (Operation *later = op->getNextNode(); later; later = later->getNextNode())
        if (auto [order, scope] = orderingOf(later);
            tile::releases(order) && scope == tile::Scope::System)
          return true;
    return false;
  };
  return contains(kernel.op, [&](Operation *op) {
    if (!isUpdate(op))
      return false;
    Value tensor = op->getOperand(isa<tile::StoreOp>(op));
    return tile::isMarked(tensor, tile::kSymmetric) && !tile::isMarked(tensor, tile::kFlags) &&
           !isReleased(op);
  });
}

Presence presenceOf(Kernel kernel) {
  Presence presence{.workgroups = kernel.op->hasAttr(tile::kMeets)};
  for (auto grid : kernel.body().getOps<tile::GridOp>())
    if (auto shares = grid->getAttrOfType<DenseI64ArrayAttr>(tile::kRoles))
      presence = {.workgroups = true, .roles = int(shares.size())};
  // Roles wait only for other roles, and asking for persistence promises the same of later points.
  bool isOrderly = presence.roles > 1 ||
                   (kernel.schedule().getGrid() && kernel.schedule().getGrid().getOrdered());
  kernel->walk([&](tile::AtomicOp atomic) {
    if (atomic.getKind() != tile::AtomicKind::Wait)
      return;
    presence.workgroups = true;
    presence.points |= !isOrderly && llvm::any_of(accessesOf(atomic.getTensor()), isUpdate);
  });
  if (auto asked = kernel.op->getAttrOfType<StringAttr>("tile.resident")) {
    presence.workgroups = true;
    presence.points = asked == "points";
  }
  return presence;
}

} // namespace hkc
