// Divides a kernel's workgroups among roles whose shares it leaves open.

#ifndef HKC_LIB_SCHEDULER_SHARES_H
#define HKC_LIB_SCHEDULER_SHARES_H

#include "hkc/Scheduler/Price.h"

namespace hkc {

using Shares = llvm::SmallVector<int64_t, 0>;

/// Whether the kernel has roles, and neither it nor a directive gives their shares.
bool hasOpenShares(Kernel kernel);

struct PricedShares {
  Shares shares;
  double price = 0;
};

/// The shares that are priced lowest for a candidate, with these values of the workload's lengths.
PricedShares cheapestShares(const Workload &work, const Candidate &candidate, const Cost &cost,
                            llvm::ArrayRef<double> lengths);

/// The names of the roles whose shares the kernel leaves to its schedule.
llvm::SmallVector<llvm::StringRef> roleNames(Kernel kernel);

/// `grid`, which may be null, with these shares.
GridAttr withShares(GridAttr grid, mlir::DenseI64ArrayAttr shares);

/// The shares for a schedule that is complete but for them, at nominal sizes.
Shares usualShares(Kernel kernel, ScheduleAttr schedule);

/// Where nothing is priced: roles with dots get most of the workgroups.
Shares roughShares(Kernel kernel);

} // namespace hkc

#endif
