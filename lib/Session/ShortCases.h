// Cases that hold a kernel's whole axes on chip, where their length turns out short.

#ifndef HKC_LIB_SESSION_SHORTCASES_H
#define HKC_LIB_SESSION_SHORTCASES_H

#include "hkc/Session/Session.h"
#include "hkc/Target/Target.h"

namespace hkc::driver {

/// Fills `instance.shortCases`, once loops are derived and before anything is expanded.
llvm::Error findShortCases(Instance &instance, mlir::ModuleOp formulas, const Target &target);

/// Puts them before a kernel's other cases, and has its chooser take the first that holds.
void prependShortCases(llvm::ArrayRef<ScheduleCase> own, bundle::Entry &entry,
                       std::vector<ScheduleCase> &cases);

} // namespace hkc::driver

#endif
