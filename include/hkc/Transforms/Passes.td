// The passes from the tile level to the wave level, in the order in which they run.

#ifndef HKC_TRANSFORMS_PASSES
#define HKC_TRANSFORMS_PASSES

include "mlir/Pass/PassBase.td"

class Hkc_Pass<string name> : Pass<name, "::mlir::ModuleOp"> {
  let dependentDialects = ["::hkc::block::BlockDialect", "::hkc::wave::WaveDialect"];
}

def BindSchedulePass : Hkc_Pass<"tile-bind-schedule"> {
  let summary = "Checks the schedule, and chooses tile sizes, waves and stages";
  let description = [{
    Sizes that the schedule leaves open start large and shrink until a trial of the later passes
    fits the target's shared memory and registers. The choices become attributes of the kernel.

    ```mlir
    %step = tile.size "k"             // before
    %step = tile.constant 64 : i64    // after
    ```
  }];
  let options = [
    Option<"target", "target", "std::string", "\"gfx950\"", "gfx942, gfx950 or sm_90a">,
    Option<"general", "general", "bool", "false",
           "Assume nothing of the tensors, instead of row-major, aligned and under 2 GiB">];
}

def MapGridPass : Hkc_Pass<"tile-map-grid"> {
  let summary = "Assigns the grid's points to workgroups, in an order that suits the chiplets";
  let description = [{
    ```mlir
    tile.grid ["m", "n"] ... { ^bb0(%m0: i64, %n0: i64): ... }   // before

    %id, %count = block.workgroup                                // after
    ...                                                          // a bijection of %id
    %m0 = block.coordinate %row from %c0 to %M step %c256
    ```
  }];
}

def ConvertTileToBlockPass : Hkc_Pass<"convert-tile-to-block"> {
  let summary = "Turns edges into masks, and matches dots with matrix atoms";
  let description = [{
    Bounds checks that a range proves needless are left out, and each access is given the widest
    vector that its indices allow. A dot with no atom becomes a loop over shared operands.

    ```mlir
    %a = tile.load %A[%m, %k]                                                        // before
    %a = block.load %A[%m, %k] if (%k_live, %m_live) {along = "k", width = 8}        // after
    ```
  }];
}

def RelaxArithmeticPass : Hkc_Pass<"block-relax-arithmetic"> {
  let summary = "Marks the sums that fuse with a product, and the exponentials that are only summed";
  let description = [{
    All other arithmetic on floats rounds as the interpreter's does.

    ```
    y = b + a * x;                 t = sum(exp(z))                   // before
    y = a * x + b {block.fused};   t = sum(exp(z) {block.summed})    // after
    ```
  }];
}

def FoldScalesPass : Hkc_Pass<"block-fold-scales"> {
  let summary = "Moves constant factors off a dot's result, and into the base of `exp`";
  let description = [{
    Where `m` is large, the difference is taken first, so that it still cancels. The pass also marks
    a correction of an accumulator that is worth skipping when it is 1.

    ```
    s = dot(q, k) * c;  m = max(s);      p = exp(s - m)                       // before
    s = dot(q, k);      m = max(s) * c;  p = exp2(s * (c * log2e) - m * log2e) // after
    ```
  }];
}

def PlaceOperandsPass : Hkc_Pass<"block-place-operands"> {
  let summary = "Splits each dot among the waves, and stages its operands in shared memory";
  let description = [{
    ```mlir
    %a = block.load %A[...]                // before
    block.dot %a, ...

    block.copy %A[...] to %buffer          // after
    block.wait %buffer
    %a = block.read %buffer : ... -> !tile.tile<[k, m], bf16, #layout>
    block.dot %a, ...
    ```
  }];
}

def PropagateLayoutsPass : Hkc_Pass<"block-propagate-layouts"> {
  let summary = "Gives every tile in registers a layout, and makes conversions explicit";
  let description = [{
    Layouts spread from dots and copies. Where none arrives, memory's own direction decides.

    ```mlir
    %z = tile.map add %acc, %bias : ... -> !tile.tile<[n, t], f32>            // before
    %z = tile.map add %acc, %bias : ... -> !tile.tile<[n, t], f32, #layout>   // after
    ```
  }];
}

def DeferSumsPass : Hkc_Pass<"block-defer-sums"> {
  let summary = "Keeps a running sum apart in each thread until its loop ends";
  let description = [{
    ```
    for j { total = total * fade + sum_across_threads(x) }                  // before
    for j { parts = parts * fade + sum_in_thread(x) }; total = sum(parts)   // after
    ```
  }];
}

def LowerExchangesPass : Hkc_Pass<"block-lower-exchanges"> {
  let summary = "Sends through shared memory what must move between threads";
  let description = [{
    ```mlir
    %y = block.convert %x        // before

    block.write %x, %buffer      // after
    %y = block.read %buffer
    ```
  }];
}

def SolveSwizzlesPass : Hkc_Pass<"block-solve-swizzles"> {
  let summary = "Solves each buffer's swizzle from the lane phases of the instructions that use it";
  let description = [{
    ```mlir
    block.alloc {layout = #block.shared<[k:64, m:128], swizzle []>}                            // before
    block.alloc {layout = #block.shared<[k:64, m:128], swizzle [0, 0, 0, 0, 0, 0, 0, 16, 32]>} // after
    ```
  }];
}

def SpecialiseWavesPass : Hkc_Pass<"block-specialise-waves"> {
  let summary = "Moves box copies to a producer, and box stores to the copy engine";
  let description = [{
    ```mlir
    scf.for ... { block.copy_box ...; block.dot ... }      // before

    block.role producer {                                  // after
      scf.for ... { block.acquire %ring; block.copy_box ...; block.release %ring }
    } consumer {
      scf.for ... { block.acquire %ring; block.dot ...; block.release %ring }
    }
    ```
  }];
}

def DeferDotsPass : Hkc_Pass<"block-defer-dots"> {
  let summary = "Moves a loop's last asynchronous dot into the next iteration";
  let description = [{
    ```
    for j { s = dot(q, K[j]); p = f(s); sum = dot(p, V[j], sum) }          // before

    p = f(dot(q, K[0]))                                                    // after
    for j >= 1 { s = dot(q, K[j]); sum = dot(p, V[j - 1], sum); p = f(s) }
    sum = dot(p, V[last], sum)
    ```
  }];
}

def PipelineLoopsPass : Hkc_Pass<"block-pipeline-loops"> {
  let summary = "Runs loads ahead, staggers waves, and splits off the iterations that need masks";
  let description = [{
    ```mlir
    scf.for ... { block.copy; block.wait; block.read; block.dot }      // before

    block.copy; block.wait; block.stagger                              // after, for ping-pong
    scf.for ... {
      block.read; block.copy; block.wait
      block.cluster {computes}; block.dot; block.cluster
    }
    ```
  }];
}

def AllocateSharedPass : Hkc_Pass<"block-allocate-shared"> {
  let summary = "Places buffers in shared memory, reusing space by their lifetimes";
  let description = [{
    ```mlir
    block.alloc {slots = 2}                    // before
    block.alloc {slots = 2, offset = 65536}    // after
    ```
  }];
}

def InsertBarriersPass : Hkc_Pass<"block-insert-barriers"> {
  let summary = "Derives barriers from effects on buffer slots and on written tensors";
  let description = [{
    ```mlir
    block.write %x, %buffer; block.read %buffer                   // before
    block.write %x, %buffer; block.barrier; block.read %buffer    // after
    ```
  }];
}

def PinSumsPass : Hkc_Pass<"block-pin-sums"> {
  let summary = "Places running sums in accumulator registers, where the others would not suffice";
  let description = [{
    ```mlir
    scf.for ... iter_args(%sum) { block.dot %a, %b, %sum }                   // before
    scf.for ... iter_args(%sum) { block.dot %a, %b, %sum } {block.pinned = [0]} // after
    ```
  }];
}

def SplitRolesPass : Hkc_Pass<"block-split-roles"> {
  let summary = "Moves direct copies to producer waves, where there is no copy engine";
  let description = [{
    ```mlir
    scf.for ... { block.wait; block.barrier; block.copy; block.read; block.dot }    // before

    block.role producer {                                                           // after
      scf.for ... { block.wait; block.barrier; block.copy }
    } consumer {
      scf.for ... { block.barrier; block.read; block.dot }
    }
    ```
  }];
}

def FinishDotsPass : Hkc_Pass<"block-finish-dots"> {
  let summary = "Waits for each asynchronous dot as late as it can";
  let description = [{
    ```mlir
    %a = block.dot ...; block.release %r; %b = block.dot ...; use %a            // before
    %a = block.dot ...; %b = block.dot ...                                      // after
    %done = block.finish %a {pending = 1}; block.release %r; use %done
    ```
  }];
}

def ConvertBlockToWavePass : Hkc_Pass<"convert-block-to-wave"> {
  let summary = "Distributes tiles to lanes, and selects instructions";
  let description = [{
    ```mlir
    %a = block.read %buffer                                       // before

    %a = wave.variable : !wave.variable<8, vector<8xbf16>>        // after
    wave.unroll 8 { ... wave.call "shared_read<bf16, 8>"(%address) ... }
    ```
  }];
}

def CountWaitsPass : Hkc_Pass<"wave-count-waits"> {
  let summary = "Counts the copies that each wait may leave in flight";
  let description = [{
    ```mlir
    wave.await 0 pending 1               // before
    wave.call "wait_for_copies<8>"()     // after
    ```
  }];
}

#endif
