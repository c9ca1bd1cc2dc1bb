// The part of a workload that concerns other ranks and other roles: transfers, signals and waits.

#ifndef HKC_LIB_SCHEDULER_CONTACTS_H
#define HKC_LIB_SCHEDULER_CONTACTS_H

#include "hkc/Scheduler/Workload.h"

namespace hkc {

/// It is told of each role's ops in order, and adds to the workload's last role.
class Contacts {
public:
  Contacts(Workload &work, tile::GridOp grid) : work(work), grid(grid) {}

  void enterLoop(mlir::Operation *loop, int scope) { scopes[loop] = scope; }
  void addTransfer(tile::OnOp on, bool fetches, int scope);
  void addAtomic(tile::AtomicOp atomic, int scope);
  /// Once all roles are counted: finds whom each wait is for, and the workload's `order`.
  void orderRoles();

private:
  Workload &work;
  tile::GridOp grid;
  llvm::DenseMap<mlir::Operation *, int> scopes;
  /// By tensor, the roles that update it atomically; by role, the tensor of each of its waits.
  llvm::DenseMap<mlir::Value, llvm::SetVector<size_t>> signallers;
  llvm::DenseMap<size_t, llvm::SmallVector<mlir::Value>> awaited;
};

} // namespace hkc

#endif
