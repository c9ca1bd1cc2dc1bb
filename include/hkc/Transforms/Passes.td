// The passes within a level. lib/Pipeline/Pipeline.cpp has their order.

#ifndef HKC_TRANSFORMS_PASSES
#define HKC_TRANSFORMS_PASSES

include "hkc/Transforms/KernelPass.td"

def RecogniseDotsPass : Hkc_Pass<"tile-recognise-dots", "Tile"> {
  let summary = "Makes a dot of each sum of products whose factors both have an axis of their own";
  let details = [{
    A dot takes narrow operands as they are, so exact conversions before it are dropped.

    ```
    sum[k](f32(a) * f32(b))    // before
    dot[k](a, b)               // after
    ```
  }];
}

def UnrollArithmeticPass : Hkc_Pass<"tile-unroll-arithmetic", "Tile"> {
  let summary = "Unrolls a short loop of elementwise arithmetic, which then holds no whole tiles";
  let details = [{
    ```
    for round in 2 { a = a * a + round }    // before
    a = a * a + 0; a = a * a + 1            // after
    ```
  }];
}

def BindSchedulePass : Hkc_Pass<"tile-bind-schedule", "Scheduled"> {
  let summary = "Gives each axis its size from the schedule, and pads it to an extent";
  let details = [{
    A sparse tile that no atom can take is replaced by its dense form.

    ```mlir
    #tile.axis<"k", "k", 0>         %step = tile.size "k"             // before
    #tile.axis<"k", "k", 40, 48>    %step = tile.constant 40 : i64    // after
    ```
  }];
}

def MapGridPass : Hkc_Pass<"tile-map-grid", "Bound"> {
  let summary = "Assigns the grid's points to workgroups, in an order that suits the chiplets";
  let details = [{
    ```mlir
    tile.grid ["m", "n"] ... { ^bb0(%m0: i64, %n0: i64): ... }   // before

    %id, %count = block.workgroup                                // after
    ...                                                          // a bijection of %id
    %m0 = block.coordinate %row from %c0 to %M step %c256
    ```
  }];
}

def FoldQuotientsPass : Hkc_Pass<"tile-fold-quotients", "Mapped"> {
  let summary = "Makes a scalar of a quotient that is the same throughout a tile";
  let details = [{
    What is loaded by it, such as a block's scale, then loses that axis too. A tile that spans a few
    groups loads once for each.

    ```
    Scale[n, k / 128];          Zero[k / 32]            // before, where tiles of k are 64 long
    Scale[n, k.begin / 128];    where(k - k.begin < 32, Zero[g], Zero[g + 1])         // after
    ```
  }];
}

def CombineAtomicsPass : Hkc_Pass<"tile-combine-atomics", "Mapped"> {
  let summary = "Combines updates of one element in registers, and so makes fewer atomics";
  let details = [{
    It takes sums, maxima and minima whose old values are unused, in a kernel that orders nothing.
    The loop may be a persistent workgroup's loop over its points.

    ```
    for t { atomic_add(Y[n], x[t, n]) }                         // before
    for t { total += sum[t](x) }; atomic_add(Y[n], total)       // after
    ```
  }];
}

def FlattenLoopsPass : Hkc_Pass<"tile-flatten-loops", "Mapped"> {
  let summary = "Makes one loop of a nest around a dot, so that its pipeline does not drain";
  let details = [{
    ```
    for tap in 9 { for c in tiles(C) { acc += dot(...) } }                      // before
    for step in 9 * cdiv(C, size) { tap = ...; c = ...; acc += dot(...) }       // after
    ```
  }];
}

def PrivatiseAtomicsPass : Hkc_Pass<"block-privatise-atomics", "Block"> {
  let summary = "Counts in shared memory, where a loop adds integers at gathered indices";
  let details = [{
    The first few thousand elements are counted there, and any others in the tensor itself.

    ```mlir
    scf.for ... { block.atomic add %Count[%bin] }                           // before
    scf.for ... { block.scatter_add %one, %own[%bin] }                      // after
    block.atomic add %Count[%position] with ((block.read %own))
    ```
  }];
}

def KeepPrefetchesPass : Hkc_Pass<"tile-keep-prefetches", "Mapped"> {
  let summary = "Leaves of a kernel only a prefetch for each box that it loads from some tensors";
  let details = [{
    A load whose place, or whose loops, depend on loaded values leaves nothing.

    ```mlir
    scf.for %k ... { %w = tile.load %W[%n, %ks]; tile.dot ... }       // before
    scf.for %k ... { block.prefetch %W[%n0, %k] %rows along 0, %columns }    // after
    ```
  }];
  let options = [ListOption<"tensors", "tensors", "std::string", "Their names">];
}

def HoistIndicesPass : Hkc_Pass<"block-hoist-indices", "Block"> {
  let summary = "Computes quotients of positions once, outside the loops that use them";
  let details = [{
    It also keeps the flags that `block-share-draws` may take.

    ```mlir
    %y = tile.map div %p, %W;              scf.for ... { block.load %X[%y, ...] }    // before
    %y = tile.map div %p, %W {block.kept}; scf.for ... { block.load %X[%y, ...] }    // after
    ```
  }];
}

def SplitFloatsPass : Hkc_Pass<"block-split-floats", "Block"> {
  let summary = "Makes six `bf16` dots of an `f32` one, where the target's atom says so";
  let details = [{
    Each operand is cut into three pieces, so that `a = a0 + a1 / 64 + a2 / 4096`.

    ```
    a b                                                            // before
    ((a0 b2 + a1 b1 + a2 b0) / 64 + a0 b1 + a1 b0) / 64 + a0 b0    // after
    ```
  }];
}

def FuseAccumulatorsPass : Hkc_Pass<"block-fuse-accumulators", "Block"> {
  let summary = "Lets a dot add to what its result is added to";
  let details = [{
    An atom that loses bits keeps each step's result apart, unless `accumulate = fast`.

    ```mlir
    %p = block.dot %a, %b, %zero; %next = tile.map add %acc, %p    // before
    %next = block.dot %a, %b, %acc                                 // after
    ```
  }];
}

def RelaxArithmeticPass : Hkc_Pass<"block-relax-arithmetic", "Block"> {
  let summary = "Marks the sums that fuse with a product, and the exponentials that are only summed";
  let details = [{
    All other arithmetic on floats rounds as the interpreter's does.

    ```
    y = b + a * x;                 t = sum(exp(z))                   // before
    y = a * x + b {block.fused};   t = sum(exp(z) {block.summed})    // after
    ```
  }];
}

def FoldScalesPass : Hkc_Pass<"block-fold-scales", "Block"> {
  let summary = "Moves constant factors off a dot's result, and into the base of `exp`";
  let details = [{
    Where `m` is large, the difference is taken first, so that it still cancels. The pass also marks
    a correction of an accumulator that is worth skipping when it is 1.

    ```
    s = dot(q, k) * c;  m = max(s);      p = exp(s - m)                       // before
    s = dot(q, k);      m = max(s) * c;  p = exp2(s * (c * log2e) - m * log2e) // after
    ```
  }];
}

def OrderDotsPass : Hkc_Pass<"block-order-dots", "Block"> {
  let summary = "Starts a loop's independent asynchronous dots together, in the order of their uses";
  let details = [{
    Only where a dot sums across the rows of the others, so that groups of waves must meet.

    ```
    p = dot(...); s = dot(...); z = s * c; q = dot(...); use(exp(z)); use(q); use(p)    // before
    s = dot(...); p = dot(...); q = dot(...); z = s * c; use(exp(z)); use(q); use(p)    // after
    ```
  }];
}

def PlaceOperandsPass : Hkc_Pass<"block-place-operands", "Block"> {
  let summary = "Splits each dot among the waves, and stages its operands in shared memory";
  let details = [{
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

def StageLoadsPass : Hkc_Pass<"block-stage-loads", "Placed"> {
  let summary = "Brings a GEMM loop's other large loads through shared memory, as its operands come";
  let details = [{
    Those are what an operand is decoded from, or a bias of the scores. They then have the loop's
    stages, hold no registers on their way, and are read in whatever layout their users have.

    ```mlir
    %w = block.load %W[...]                                              // before
    block.copy %W[...] to %buffer; block.wait %buffer; %w = block.read %buffer    // after
    ```
  }];
}

def PropagateLayoutsPass : Hkc_Pass<"block-propagate-layouts", "Placed"> {
  let summary = "Gives every tile in registers a layout, and makes conversions explicit";
  let details = [{
    Layouts spread from dots and copies. Where none arrives, memory's own direction decides.

    ```mlir
    %z = tile.map add %acc, %bias : ... -> !tile.tile<[n, t], f32>            // before
    %z = tile.map add %acc, %bias : ... -> !tile.tile<[n, t], f32, #layout>   // after
    ```
  }];
}

def DeferSumsPass : Hkc_Pass<"block-defer-sums", "LaidOut"> {
  let summary = "Keeps a running sum apart in each thread until its loop ends";
  let details = [{
    So it does with a dot whose waves each take a part of the sum.

    ```
    for j { total = total * fade + sum_across_threads(x) }                  // before
    for j { parts = parts * fade + sum_in_thread(x) }; total = sum(parts)   // after
    ```
  }];
}

def HoistLoadsPass : Hkc_Pass<"block-hoist-loads", "LaidOut"> {
  let summary = "Starts the small loads that follow a loop of small dots before that loop";
  let details = [{
    ```
    for k { acc += dot(a, b) }; y = acc + Bias[n]           // before
    bias = Bias[n]; for k { acc += dot(a, b) }; y = acc + bias    // after
    ```
  }];
}

def SliceProductsPass : Hkc_Pass<"block-slice-products", "LaidOut"> {
  let summary = "Has a large product that lanes add to an accumulator made one slice at a time";
  let details = [{
    ```mlir
    %p = block.dot %a, %b, %zero; %s = ...; %next = %p * %s + %acc             // before
    %s = ...; %p = block.dot %a, %b, %zero {sliced}; %next = %p * %s + %acc    // after
    ```
  }];
}

def ReadAheadPass : Hkc_Pass<"block-read-ahead", "LaidOut"> {
  let summary = "Reads each slice of a step's operands while the slice before it is multiplied";
  let details = [{
    It is for targets whose waves cannot take turns, and for loops that only sum a large dot.

    ```mlir
    scf.for { %a = block.read; %next = block.dot %a, %acc }                      // before
    scf.for { %a0 = block.read; %t = block.dot %waiting, %acc                    // after
              %a1 = block.read; %next = block.dot %a0, %t; scf.yield %next, %a1 }
    ```
  }];
}

def ShareDrawsPass : Hkc_Pass<"block-share-draws", "LaidOut"> {
  let summary = "Has one lane compute the costly flags of all positions that share a quotient";
  let details = [{
    Random bits are the usual case: four neighbours take theirs from one block of the generator.

    ```mlir
    %drops = tile.map lt (... %j / 4 ...) : <registers [j:2, i:2*8], lanes [j:2*2, ...]>    // before

    %own = tile.map lt (... %j / 4 ...) : <registers [j:4], lanes [i:2*8, ...]>             // after
    %drops = block.convert %own
    ```
  }];
}

def LowerExchangesPass : Hkc_Pass<"block-lower-exchanges", "LaidOut"> {
  let summary = "Sends through shared memory what must move between threads";
  let details = [{
    ```mlir
    %y = block.convert %x        // before

    block.write %x, %buffer      // after
    %y = block.read %buffer
    ```
  }];
}

def SolveSwizzlesPass : Hkc_Pass<"block-solve-swizzles", "Local"> {
  let summary = "Solves each buffer's swizzle from the lane phases of the instructions that use it";
  let details = [{
    ```mlir
    block.alloc {layout = #block.shared<[k:64, m:128], swizzle []>}                            // before
    block.alloc {layout = #block.shared<[k:64, m:128], swizzle [0, 0, 0, 0, 0, 0, 0, 16, 32]>} // after
    ```
  }];
}

def InsertRingsPass : Hkc_Pass<"block-insert-rings", "Local"> {
  let summary = "Guards the buffers that TMA or a producer's lanes fill with rings";
  let details = [{
    Buffers that are in use over the same ops, or read for the same dot, share a ring.
    A load of one row rides with them.

    ```mlir
    block.copy_box ... to %buffer; block.dot %a, %buffer, ...    // before

    block.copy_box ... to %buffer signals %ring                  // after
    %turn = block.acquire %ring
    block.dot %a, (block.slot %buffer[%turn + 0]), ...
    block.release %ring
    ```
  }];
}

def StageStoresPass : Hkc_Pass<"block-stage-stores", "Local"> {
  let summary = "Gives stores and sums to TMA, in a kernel that has rings";
  let details = [{
    ```mlir
    block.store %c, %C[%m, %n] if (%m_live, %n_live)    // before
    block.store %c, %C[%m, %n] if () through %staging   // after
    ```
  }];
}

def WidenAccessesPass : Hkc_Pass<"block-widen-accesses", "Local"> {
  let summary = "Has lanes trade the narrow parts of a row, so that each moves a whole vector";
  let details = [{
    ```mlir
    block.store %c, ... : <registers [n:2, n:4*8], lanes [n:4*2, ...]>                     // before
    block.store (block.convert %c), ... : <registers [n:8], lanes [n:4*8, ...]>            // after
    ```
  }];
}

def PlanOverlapPass : Hkc_Pass<"block-plan-overlap", "Local"> {
  let summary = "Gives each op of a loop a stage, a cluster and a role";
  let details = [{
    It follows the schedule's `stages` and `overlap`. Under ping-pong it also puts `block.cluster`
    around each dot. A loop that has a `block.plan` keeps it.

    ```mlir
    scf.for ... { block.copy; block.wait; block.read; block.dot }    // before

    scf.for ... {                                                    // after
      block.copy {block.step = #block.step<stage = -1, cluster = 1>}
      block.wait
      block.read {block.step = #block.step<cluster = 1>}
      block.dot {block.step = #block.step<cluster = 1>}
    } {block.plan = #block.plan<slots = 2>}
    ```
  }];
}

def ExpandOverlapPass : Hkc_Pass<"block-expand-overlap", "Local"> {
  let summary = "Carries out each loop's plan, and splits off the iterations that need masks";
  let details = [{
    Any plan that keeps the loop's meaning is carried out, and any other is refused at its op. Loads,
    and what fills a buffer that `turns`, can run early; arithmetic and the use of a ring can run one
    iteration late. A producer that signals rings gets its `block.role` here.

    ```mlir
    scf.for %k { block.wait; block.copy(%k) {stage = -1}; block.dot }    // before

    block.copy(0)                                                        // after
    scf.for %k { block.wait; block.copy(%k + 1); block.dot }
    block.wait
    ```
  }];
}

def AllocateSharedPass : Hkc_Pass<"block-allocate-shared", "Expanded"> {
  let summary = "Places buffers in shared memory, reusing space by their lifetimes";
  let details = [{
    ```mlir
    block.alloc {slots = 2}                    // before
    block.alloc {slots = 2, offset = 65536}    // after
    ```

    Where they do not fit and the kernel has `hkc.pieces`, each read of a large tile that the waves
    exchange becomes a loop of `block.write_part` and `block.gather` on a smaller buffer.
  }];
}

def InsertBarriersPass : Hkc_Pass<"block-insert-barriers", "Allocated"> {
  let summary = "Derives barriers from effects on buffer slots and on written tensors";
  let details = [{
    ```mlir
    block.write %x, %buffer; block.read %buffer                   // before
    block.write %x, %buffer; block.barrier; block.read %buffer    // after
    ```
  }];
}

def PinSumsPass : Hkc_Pass<"block-pin-sums", "Allocated"> {
  let summary = "Places running sums in accumulator registers, where the others would not suffice";
  let details = [{
    ```mlir
    scf.for ... iter_args(%sum) { block.dot %a, %b, %sum }                   // before
    scf.for ... iter_args(%sum) { block.dot %a, %b, %sum } {block.pinned = [0]} // after
    ```
  }];
}

def SplitRolesPass : Hkc_Pass<"block-split-roles", "Allocated"> {
  let summary = "Moves a producer's direct copies to waves that pass the same barriers";
  let details = [{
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

def FinishDotsPass : Hkc_Pass<"block-finish-dots", "Allocated"> {
  let summary = "Waits for each asynchronous dot as late as it can";
  let details = [{
    ```mlir
    %a = block.dot ...; block.release %r; %b = block.dot ...; use %a            // before
    %a = block.dot ...; %b = block.dot ...                                      // after
    %done = block.finish %a {pending = 1}; block.release %r; use %done
    ```
  }];
}

#endif
