// The class of a pass on one `tile.kernel`.

#ifndef HKC_TRANSFORMS_KERNELPASS
#define HKC_TRANSFORMS_KERNELPASS

include "mlir/Pass/PassBase.td"

// `form` is the `hkc::Form` that the pass takes.
class Hkc_Pass<string name, string form> : Pass<name, "::hkc::tile::KernelOp"> {
  code details = "";
  let description = "\n    Takes the form `" # form # "`.\n" # details;
  let dependentDialects = ["::hkc::block::BlockDialect"];
}

#endif
