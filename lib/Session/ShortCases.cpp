// Makes a case of each short form of a kernel.

#include "ShortCases.h"

#include "hkc/Host/Errors.h"
#include "hkc/Loops/Derive.h"
#include "hkc/Session/Signatures.h"

using namespace mlir;
using namespace hkc;
using namespace hkc::driver;

llvm::Error driver::findShortCases(Instance &instance, ModuleOp formulas, const Target &target) {
  // Derivation keeps the kernels' order, though it may rename them.
  auto derived = llvm::to_vector(instance.expanded->getOps<tile::KernelOp>());
  for (auto [formula, kernel] : llvm::zip(formulas.getOps<tile::KernelOp>(), derived)) {
    loops::ShortForms found =
        instance.mostCases
            ? loops::addShortForms(formula, kernel, target, instance.mostCases == kCasesJustInTime)
            : loops::ShortForms();
    for (auto [size, isExact, form] : found.forms) {
      HKC_LET(length, hostExpression(found.length));
      instance.shortCases[kernel].push_back(
          {.condition = bundle::Expr::apply(isExact ? bundle::Op::Eq : bundle::Op::Le, HKC_BOOL,
                                            {length, bundle::Expr::constant(size)}),
           .form = form,
           .isAdded = true});
    }
  }
  return llvm::Error::success();
}

void driver::prependShortCases(ArrayRef<ScheduleCase> own, bundle::Entry &entry,
                               std::vector<ScheduleCase> &cases) {
  using bundle::Expr;
  cases.insert(cases.begin(), own.begin(), own.end());
  if (!entry.chooser || own.empty())
    return;
  Expr choice =
      Expr::apply(bundle::Op::Add, HKC_I64, {*entry.chooser, Expr::constant(int64_t(own.size()))});
  for (size_t which = own.size(); which-- > 0;)
    choice = Expr::apply(
        bundle::Op::Select, HKC_I64,
        {own[which].condition.value_or(Expr()), Expr::constant(int64_t(which)), choice});
  entry.chooser = choice;
}
