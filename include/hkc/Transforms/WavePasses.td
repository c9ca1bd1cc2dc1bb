// The passes within the wave level. Each takes any `wave.kernel` that verifies.

#ifndef HKC_WAVE_PASSES
#define HKC_WAVE_PASSES

include "mlir/Pass/PassBase.td"

class Wave_Pass<string name> : Pass<name, "::hkc::wave::KernelOp">;

def SimplifyWavePass : Wave_Pass<"wave-simplify"> {
  let summary = "Folds, merges, hoists out of unrolled loops, and drops unused arguments";
  let description = [{
    It runs MLIR's folder, CSE and LICM. Unlike their own passes it leaves `scf` alone, since
    the pipeline has shaped each loop and branch for LLVM. A task keeps its arguments.

    ```mlir
    wave.unroll 4 {                                   // before
    ^bb0(%i: ui32):
      %row = tile.map mul %lane, %width
      wave.set %row, %rows[%i]
    }

    %row = tile.map mul %lane, %width                 // after
    wave.unroll 4 {
    ^bb0(%i: ui32):
      wave.set %row, %rows[%i]
    }
    ```
  }];
}

def CountWaitsPass : Wave_Pass<"wave-count-waits"> {
  let summary = "Counts the copies that each wait may leave in flight";
  let description = [{
    ```mlir
    wave.commit_copies               // before
    wave.issued 0
    wave.commit_copies
    wave.issued 1
    wave.await 0 pending 0

    wave.commit_copies               // after
    wave.commit_copies
    wave.wait copies pending 1
    ```
  }];
}

def MakeTaskPass : Wave_Pass<"wave-make-task"> {
  let summary = "Makes a kernel a function of its point, for a persistent kernel to call";
  let description = [{
    On `wave`, each wave of the workgroup runs a point of a one-wave kernel by itself. On `seat`,
    the point stands for the number of a workgroup, and all of those are resident.

    ```mlir
    wave.kernel @f for "gfx950" <threads = 64, waves = 1> [] {                      // before
      %id = wave.id workgroup
      wave.barrier shared
    }

    wave.kernel @f for "gfx950" <threads = 64, waves = 1> on wave [#wave.argument<point>] {
    ^bb0(%id: ui32):                                                                // after
      wave.barrier wave_shared
    }
    ```
  }];
  let options = [
    Option<"level", "on", "std::string", "\"workgroup\"", "What runs a point: workgroup, wave or seat">,
    Option<"sharedStride", "shared-stride", "unsigned", "0",
           "On waves, the bytes of shared memory that each has">,
    ListOption<"streams", "streams", "std::string", "The tensors that are not worth caching">,
    ListOption<"prefetched", "prefetched", "std::string", "The tensors that a prefetcher runs ahead in">,
  ];
}

def SplitProducerPass : Pass<"wave-split-producer", "::mlir::ModuleOp"> {
  let summary = "Makes a task's producer a function of its own, which can run a task ahead";
  let description = [{
    ```mlir
    wave.kernel @f { scf.if %p { wave.tma_load } else { wave.mma } {roles} }    // before

    wave.kernel @f_producer { wave.tma_load }                                   // after
    wave.kernel @f { wave.mma }
    ```
  }];
}

def MoveToPagePass : Wave_Pass<"wave-move-to-page"> {
  let summary = "Makes the place of a task's shared memory an argument";
  let description = [{
    Two tasks can then be there at once: one that computes, and the next, which its producer fills.
  }];
}

def SplitStartPass : Pass<"wave-split-start", "::mlir::ModuleOp"> {
  let summary = "Moves a task's first copies of constant tensors to a function that waits for nothing";
  let description = [{
    Those are the copies before anything else touches shared memory, whose places depend on no load.

    ```mlir
    wave.kernel @f { wave.copy %x; wave.copy %w; wave.commit_copies; ... }    // before

    wave.kernel @f_start { wave.copy %w }                                     // after
    wave.kernel @f { wave.copy %x; wave.commit_copies; ... }
    ```
  }];
  let options = [ListOption<"constants", "constants", "std::string",
                            "The tensors that nothing writes while the program runs">];
}

#endif
