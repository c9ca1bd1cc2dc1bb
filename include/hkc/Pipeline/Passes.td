// The passes that stand above the others: they say what a kernel is compiled for, and how.

#ifndef HKC_PIPELINE_PASSES
#define HKC_PIPELINE_PASSES

include "mlir/Pass/PassBase.td"

class Hkc_ModulePass<string name> : Pass<name, "::mlir::ModuleOp"> {
  let dependentDialects = ["::hkc::block::BlockDialect"];
}

def FusePass : Hkc_ModulePass<"tile-fuse"> {
  let summary = "Merges the kernels of a program, where the scheduler prices that lower";
  let description = [{
    Takes the tile dialect. A kernel's formula takes the place of a later kernel's load of its result.
    A called kernel that has no grid gets one.

    ```
    T[m, n] = dot[k](A[m, k], B[n, k])                  // before, in two kernels
    Y[i, j] = max(T[i, j], 0)

    Y[i, j] = max(dot[k](A[i, k], B[j, k]), 0)          // after
    ```
  }];
  let options = [
    Option<"target", "target", "std::string", "", "The architecture, if not the default one">];
}

def DeriveLoopsPass : Hkc_ModulePass<"tile-derive-loops"> {
  let summary = "Derives loops over whole axes, and over fixed ones that do not fit the chip";
  let description = [{
    Takes the tile dialect. Reductions share a loop where a repair exists, and masks give its bounds.
    A kernel that needs scratch memory gains a parameter for it, and a program that provides it.

    ```
    axis n = N                            // before
    Y[t] = sum[n](X[t, n])

    var total = f32[t](0)                 // after
    for n in tiles(N) { total = total + sum[n](X[t, n]) }
    Y[t] = total
    ```
  }];
  let options = [
    Option<"target", "target", "std::string", "", "The architecture, if not the default one">];
}

def SetTargetPass : Hkc_ModulePass<"hkc-set-target"> {
  let summary = "Gives each kernel a target and facts, unless it has them";
  let description = [{
    Takes the tile dialect.

    ```mlir
    tile.kernel @f                                                                  // before
    tile.kernel @f {hkc.target = #hkc.target<"gfx950">, hkc.facts = #hkc.facts<...>}  // after
    ```
  }];
  let options = [
    Option<"target", "target", "std::string", "", "The architecture, if not the default one">,
    Option<"general", "general", "bool", "false",
           "Assume nothing of the tensors, instead of row-major, aligned and under 2 GiB">];
}

def ReadDirectivesPass : Hkc_ModulePass<"hkc-read-directives"> {
  let summary = "Checks each kernel's directives, and gathers them in an `#hkc.schedule`";
  let description = [{
    Takes the form `Tile`. A kernel that has a schedule keeps it. A `tile.when` is dropped: the
    kernel is compiled for the launches that meet none.

    ```mlir
    schedule = [#tile.setting<"", "tile", "", "m", 64 : i64, ...>]    // before
    hkc.schedule = #hkc.schedule<tiles = {m = 64}, grid = <>>         // after
    ```
  }];
}

def SchedulePass : Hkc_ModulePass<"hkc-schedule"> {
  let summary = "Settles what each kernel's schedule leaves open";
  let description = [{
    Takes the form `Tile`. Sizes start large, and shrink until a trial of the later passes fits the
    target's shared memory and registers. A full schedule is left as it is.

    ```mlir
    #hkc.schedule<tiles = {m = 64}>                                               // before
    #hkc.schedule<tiles = {k = 64, m = 64, n = 256}, waves = 4, stages = 2, ...>  // after
    ```
  }];
  let options = [
    Option<"shrink", "shrink", "int", "0", "Pass over this many of the largest schedules that fit">];
}

#endif
