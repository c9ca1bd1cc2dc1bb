// Finds which links a kernel's transfers take, and which roles wait for which.

#include "Contacts.h"

#include "hkc/Analysis/Grid.h"
#include "hkc/Dialect/Tile/Ranks.h"

using namespace mlir;

namespace hkc {

/// The arguments of blocks that `roots` are computed from.
static SmallVector<BlockArgument> argumentsBehind(ValueRange roots) {
  SetVector<Value> values(llvm::from_range, roots);
  SmallVector<BlockArgument> sources;
  for (size_t next = 0; next < values.size(); ++next)
    if (Operation *op = Value(values[next]).getDefiningOp())
      values.insert_range(op->getOperands());
    else
      sources.push_back(cast<BlockArgument>(values[next]));
  return sources;
}

void Contacts::addTransfer(tile::OnOp on, bool fetches, int scope) {
  Workload::Role &role = work.roles.back();
  role.crossesLinks = true;
  role.fetches |= fetches;
  Workload::Scope &own = work.scopes[scope];
  for (BlockArgument source : argumentsBehind(on.getPeer())) {
    Operation *owner = source.getOwner()->getParentOp();
    own.spreads |= grid->isAncestor(owner);
    own.peerLoop = std::max(own.peerLoop, scopes.lookup_or(owner, Workload::kNone));
  }
}

void Contacts::addAtomic(tile::AtomicOp atomic, int scope) {
  // Nothing is known of when another kernel signals.
  if (!grid->hasAttr(tile::kRoles))
    return;
  size_t number = work.roles.size() - 1;
  Value flags = tile::baseOf(atomic.getTensor());
  if (atomic.getKind() != tile::AtomicKind::Wait) {
    if (atomic.getKind() != tile::AtomicKind::Load)
      signallers[flags].insert(number);
    return;
  }
  work.scopes[scope].waits = true;
  Workload::Role &role = work.roles.back();
  Workload::Wait &wait = role.waits.emplace_back(Workload::Wait{scope});
  wait.isOfPoint =
      llvm::any_of(atomic.getIndices(), [&](Value index) { return gridIndicesOf(index, grid); });
  int outermost = int(work.scopes.size());
  for (int own = scope; work.scopes[own].isLoop(); own = work.scopes[own].parent)
    outermost = own;
  llvm::copy_if(llvm::drop_begin(role.scopes), std::back_inserter(wait.earlier),
                [&](int own) { return own < outermost; });
  awaited[number].push_back(flags);
}

void Contacts::orderRoles() {
  SmallVector<bool> isSeen(work.roles.size());
  auto place = [&](auto &self, size_t role) -> void {
    if (std::exchange(isSeen[role], true))
      return;
    for (auto [wait, flags] : llvm::zip(work.roles[role].waits, awaited.lookup(role)))
      for (size_t source : signallers.lookup(flags)) {
        self(self, source);
        if (llvm::is_contained(work.order, source))
          wait.sources.push_back(source);
      }
    work.order.push_back(role);
  };
  for (size_t role : llvm::seq(work.roles.size()))
    place(place, role);
}

} // namespace hkc
