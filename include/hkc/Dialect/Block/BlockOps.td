// The block dialect.

#ifndef HKC_BLOCK_OPS
#define HKC_BLOCK_OPS

include "hkc/Dialect/Tile/TileBase.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def Block_Dialect : Dialect {
  let name = "block";
  let cppNamespace = "::hkc::block";
  let summary = "One workgroup's work: layouts, shared buffers, stages and roles";
  let description = [{
    The block level keeps `tile.kernel`, `tile.map`, `tile.broadcast` and `scf`, and replaces every
    op that depends on which positions are live by one that takes a mask. A tile that is computed
    from positions and scalars alone has no layout: it is evaluated wherever it is needed. No op
    here holds a counter value or a mnemonic.

    These attributes mark ops of the other two dialects:

    | Name | On | Meaning |
    |---|---|---|
    | `block.fused` | A sum | It rounds once with the product that is its first operand |
    | `block.summed` | An exponential | Its result is only summed, so it may be quick, and 0 where it would be subnormal |
    | `block.usually_one` | A product | Its second factor is mostly 1 in all lanes, so testing for that pays |
    | `block.rarely` | A selection | Its condition is mostly false in a whole wave |
    | `block.predicated` | A selection | It is `where(c, x, exp2(x))`, which one predicated instruction computes |
    | `block.kept` | A tile made of positions | It is computed where it stands, and so has a layout |
    | `block.parallel` | A loop | Its iterations are the grid's points |
    | `block.unrolled` | A loop | It is unrolled |
    | `block.turns` | A loop | Its buffers' turn advances; true on the last such loop of a pipeline |
    | `block.pinned` | A loop | These results stay in accumulator registers |
    | `block.plan`, `block.step` | A loop; an op | See `#block.plan` and `#block.step` |
  }];
  let dependentDialects = ["::hkc::tile::TileDialect", "::hkc::HkcDialect"];
  let hasOperationAttrVerify = 1;
  let useDefaultTypePrinterParser = 1;
  let useDefaultAttributePrinterParser = 1;
}

def Block_LayoutAttr : AttrDef<Block_Dialect, "Layout"> {
  let mnemonic = "layout";
  let summary = "A tile's place in registers, lanes and waves";
  let description = [{
    Each list gives the digits of one index, lowest first. `n:8` counts through 8 positions of `n`,
    `n:4*8` through 4 that are 8 apart, and `_:2` holds two copies.

    ```mlir
    #block.layout<registers [n:8], lanes [m:16, n:4*8], waves [_:2], vector 4>
    ```
  }];
  let parameters = (ins AttrOrTypeParameter<"::hkc::Layout", "", "const ::hkc::Layout &">:$value);
  let hasCustomAssemblyFormat = 1;
  let genVerifyDecl = 1;
}

def Block_SharedAttr : AttrDef<Block_Dialect, "Shared"> {
  let mnemonic = "shared";
  let summary = "A tile's place in shared memory";
  let description = [{
    The digits of the element offset, and for each of its bits the lower bits that it flips.

    ```mlir
    #block.shared<[k:64, m:128], swizzle [0, 0, 0, 0, 0, 0, 8, 16, 32]>
    ```
  }];
  let parameters =
      (ins AttrOrTypeParameter<"::hkc::SharedLayout", "", "const ::hkc::SharedLayout &">:$value);
  let hasCustomAssemblyFormat = 1;
  let genVerifyDecl = 1;
}

def Block_StepAttr : AttrDef<Block_Dialect, "Step"> {
  let mnemonic = "step";
  let summary = "When an op runs, and on which waves";
  let description = [{
    An op of a planned loop runs `stage` iterations after its own: a load of stage -2 is issued two
    iterations early. Within an iteration, ops run by `cluster`, and then in the order that they
    stand. With `producer`, the op runs on waves of its own. An op with no step has all defaults.

    ```mlir
    block.copy ... {block.step = #block.step<stage = -1, cluster = 1>}
    ```
  }];
  let parameters = (ins DefaultValuedParameter<"int64_t", "0">:$stage,
                        DefaultValuedParameter<"int64_t", "0">:$cluster,
                        DefaultValuedParameter<"bool", "false">:$producer);
  let assemblyFormat = "`<` struct(params) `>`";
  let genVerifyDecl = 1;
}

def Block_PlanAttr : AttrDef<Block_Dialect, "Plan"> {
  let mnemonic = "plan";
  let summary = "What a loop's steps have in common";
  let description = [{
    Each buffer of the loop that `turns` gets `slots` slots. With `unrolled`, the steady state runs
    a whole round of them at a time. With `staggered`, half of the waves run one `block.cluster`
    behind the others.
  }];
  let parameters = (ins DefaultValuedParameter<"int64_t", "1">:$slots,
                        DefaultValuedParameter<"bool", "false">:$unrolled,
                        DefaultValuedParameter<"bool", "false">:$staggered);
  let assemblyFormat = "`<` struct(params) `>`";
  let genVerifyDecl = 1;
}

def Block_BufferType : TypeDef<Block_Dialect, "Buffer"> {
  let mnemonic = "buffer";
  let summary = "A ring of slots in shared memory, each holding one tile";
  let parameters = (ins "::mlir::Type":$elementType);
  let assemblyFormat = "`<` $elementType `>`";
  let genVerifyDecl = 1;
}

def Block_RingType : TypeDef<Block_Dialect, "Ring"> {
  let mnemonic = "ring";
  let summary = "The barriers that pass slots from a producer to consumers and back";
}

class Block_Op<string mnemonic, list<Trait> traits = []> : Op<Block_Dialect, mnemonic, traits> {
  let hasVerifier = 1;
}

def Block_Value : AnyTypeOf<[AnyInteger, AnyFloat, Tile_TileType], "scalar or tile">;
class Block_Count<int least, int most> : ConfinedAttr<I64Attr, [IntMinValue<least>, IntMaxValue<most>]>;
def Block_Offset : OptionalAttr<Block_Count<0, 0x7FFFFFFF>>;
def Block_Buffer : Type<Block_BufferType.predicate, "buffer", "::hkc::block::BufferType">;
def Block_Operand : AnyTypeOf<[Tile_TileType, Block_BufferType], "tile or buffer">;

//===- Positions ---------------------------------------------------------------------------===//

def Block_WorkgroupOp : Block_Op<"workgroup", [Pure]> {
  let summary = "This workgroup's number, and how many there are";
  let results = (outs I64:$id, I64:$count);
  let assemblyFormat = "attr-dict";
  let hasVerifier = 0;
}

def Block_BoundOp : Block_Op<"bound", [Pure]> {
  let summary = "One of the grid's bounds, as the launch computed it";
  let description = [{
    By `place % 3` it is the lower bound, the upper bound or the step of range `place / 3`.
  }];
  let arguments = (ins Block_Count<0, 0xFFFF>:$place);
  let results = (outs I64:$result);
  let assemblyFormat = "$place attr-dict";
  let hasVerifier = 0;
}

def Block_CoordinateOp : Block_Op<"coordinate", [Pure]> {
  let summary = "`lower + index * step`, which is known to lie in `lower` .. `upper`";
  let arguments = (ins I64:$index, I64:$lower, I64:$upper, I64:$step);
  let results = (outs I64:$result);
  let assemblyFormat = "$index `from` $lower `to` $upper `step` $step attr-dict";
  let hasVerifier = 0;
}

def Block_AfreshOp : Block_Op<"afresh", [Pure]> {
  let summary = "`value`, as if it changed with `point`";
  let description = [{
    What is computed from it stays where it stands, and holds no register through the loop of points.
  }];
  let arguments = (ins UI32:$value, UI32:$point);
  let results = (outs UI32:$result);
  let assemblyFormat = "$value `at` $point attr-dict";
  let hasVerifier = 0;
}

def Block_PositionOp : Block_Op<"position", [Pure]> {
  let summary = "0, 1, 2, ... along the result's axis";
  let results = (outs Tile_TileType:$result);
  let assemblyFormat = "attr-dict `:` qualified(type($result))";
}

def Block_LiveOp : Block_Op<"live", [Pure]> {
  let summary = "True at the positions `p` where `p < size` and `begin + p < limit`";
  let description = [{
    With `full`, the second condition is known to follow from the first. Along a sparse tile's
    stored elements, the result has `kept` positions for every `group` values of `p`, and they are
    live if the first of those is.
  }];
  let arguments = (ins I64:$begin, I64:$limit, Block_Count<1, 0x100000>:$size, UnitAttr:$full,
                       DefaultValuedOptionalAttr<Block_Count<1, 64>, "1">:$group,
                       DefaultValuedOptionalAttr<Block_Count<1, 64>, "1">:$kept);
  let results = (outs Tile_TileType:$result);
  let assemblyFormat = "$begin `,` $limit attr-dict `:` qualified(type($result))";
}

//===- Global memory -----------------------------------------------------------------------===//

def Block_LoadOp : Block_Op<"load", [AttrSizedOperandSegments]> {
  let summary = "Reads a tensor where every mask holds, and gives zero elsewhere";
  let description = [{
    Up to `width` positions of `along` are adjacent, aligned and masked alike. Only along the axes
    of `overhangs` do the masks say more than that the indices are inside the tensor.
  }];
  let arguments = (ins Arg<Tile_TensorType, "", [MemRead]>:$tensor, Variadic<Block_Value>:$indices,
                       Variadic<Block_Value>:$masks, StrAttr:$along, I64Attr:$width,
                       OptionalAttr<StrArrayAttr>:$overhangs);
  let results = (outs Block_Value:$result);
  let assemblyFormat = [{
    $tensor `[` $indices `]` `if` `(` $masks `)` attr-dict `:` functional-type(operands, results)
  }];
}

def Block_StoreOp : Block_Op<"store", [AttrSizedOperandSegments]> {
  let summary = "Writes a tensor where every mask holds";
  let description = [{
    With `clipped`, the masks say no more than that the indices are inside the tensor. With
    `staging`, each wave passes its share through that buffer to TMA, which with `adds` adds it to
    the tensor.
  }];
  let arguments = (ins Block_Value:$value, Arg<Tile_TensorType, "", [MemWrite]>:$tensor,
                       Variadic<Block_Value>:$indices, Variadic<Block_Value>:$masks,
                       Optional<Block_Buffer>:$staging, StrAttr:$along, I64Attr:$width,
                       UnitAttr:$clipped, UnitAttr:$adds);
  let assemblyFormat = [{
    $value `,` $tensor `[` $indices `]` `if` `(` $masks `)` (`through` $staging^)? attr-dict `:`
    type(operands)
  }];
}

def Block_AtomicOp : Block_Op<"atomic", [AttrSizedOperandSegments]> {
  let summary = "Updates a tensor where every mask holds";
  let description = [{
    Of the threads that hold a position, only the first takes part and has the old value. Barriers
    around it extend its `order` to the other threads. With `adds`, it is a plain, clipped sum of
    whole vectors. In a plain sum, up to `width` positions are adjacent, aligned and masked alike.
  }];
  let arguments = (ins Tile_AtomicKind:$kind, Arg<Tile_TensorType, "", [MemRead, MemWrite]>:$tensor,
                       Variadic<Block_Value>:$indices, Variadic<Block_Value>:$masks,
                       Variadic<Block_Value>:$values, Tile_Order:$order, Tile_Scope:$scope,
                       UnitAttr:$adds, DefaultValuedOptionalAttr<Block_Count<1, 16>, "1">:$width);
  let results = (outs Block_Value:$result);
  let assemblyFormat = [{
    $kind $tensor `[` $indices `]` `if` `(` $masks `)` `with` `(` $values `)` $order $scope attr-dict `:`
    functional-type(operands, results)
  }];
}

//===- Registers ---------------------------------------------------------------------------===//

def Block_ConvertOp : Block_Op<"convert", [Pure]> {
  let summary = "The same values in another layout";
  let description = [{
    Once exchanges are lowered, values stay in their threads or are traded among a wave's lanes.
  }];
  let arguments = (ins Tile_TileType:$input);
  let results = (outs Tile_TileType:$result);
  let assemblyFormat = "$input attr-dict `:` functional-type($input, $result)";
}

def Block_RenameOp : Block_Op<"rename", [Pure]> {
  let summary = "The same values in the same places, along each of `to` in place of its `from`";
  let arguments = (ins Tile_TileType:$input, StrArrayAttr:$from, StrArrayAttr:$to);
  let results = (outs Tile_TileType:$result);
  let assemblyFormat = "$input $from `as` $to attr-dict `:` functional-type($input, $result)";
  let extraClassDeclaration = [{
    /// The result's layout, given the input's.
    ::hkc::Layout apply(::hkc::Layout layout);
  }];
}

def Block_ReduceOp : Block_Op<"reduce", [Pure]> {
  let summary = "Combines all positions of the axes that the result lacks";
  let description = [{
    Where the result has an axis that the input lacks, the threads keep their partial results apart
    along it. With `rowByRow`, a lane finishes one row before it starts the next.
  }];
  let arguments = (ins Tile_ReduceKind:$kind, Tile_TileType:$input, UnitAttr:$rowByRow);
  let results = (outs Block_Value:$result);
  let assemblyFormat = "$kind $input attr-dict `:` functional-type($input, $result)";
}

def Block_ScanOp : Block_Op<"scan", [Pure, AllTypesMatch<["input", "result"]>]> {
  let summary = "The running sum along `axis`, or with `reverse` from its end";
  let description = [{
    The waves that share the axis hold its highest digits, and `totals` has the sum of each of them.
  }];
  let arguments = (ins Tile_TileType:$input, StrAttr:$axis, UnitAttr:$reverse,
                       Optional<Tile_TileType>:$totals);
  let results = (outs Tile_TileType:$result);
  let assemblyFormat = [{
    $axis $input (`after` $totals^)? attr-dict `:` functional-type(operands, results)
  }];
}

def Block_DotOp : Block_Op<"dot", [Pure, AllTypesMatch<["sum", "result"]>]> {
  let summary = "`sum + outer * inner`, summed over `axis`, on a matrix atom";
  let description = [{
    Dead positions of `axis` hold zero in both operands. Where an operand's layout is a slice, only
    that slice of the sum changes. On a sparse atom, one operand holds only its kept values and has
    `keptAxis` in place of `axis`, and `index` says along `wordAxis` where they belong.

    `chained` says that some dot of the kernel feeds another along its inner axis. `sumLayout` is the
    result's layout, until that has spread to its type. With `takesTurns`, two warpgroups start
    their dots in turn; with `waitsTurn`, this one waits for its turn first. A `sliced` dot is not
    asynchronous: each slice of its result is added to an accumulator before the next is started.
  }];
  let arguments = (ins Block_Operand:$outer, Block_Operand:$inner, Tile_TileType:$sum,
                       Optional<Tile_TileType>:$index,
                       StrAttr:$outerAxis, StrAttr:$innerAxis, StrAttr:$axis, StrAttr:$atom,
                       OptionalAttr<StrAttr>:$keptAxis, OptionalAttr<StrAttr>:$wordAxis,
                       UnitAttr:$chained, OptionalAttr<Block_LayoutAttr>:$sumLayout,
                       UnitAttr:$takesTurns, UnitAttr:$waitsTurn, UnitAttr:$sliced);
  let results = (outs Tile_TileType:$result);
  let assemblyFormat = [{
    $outer `,` $inner `,` $sum (`index` $index^)? attr-dict `:` functional-type(operands, results)
  }];
}

def Block_ScaledOp : Block_Op<"scaled", [Pure, AllTypesMatch<["data", "result"]>]> {
  let summary = "An operand of a scaled atom: `data`, with a power of two for each block of the sum";
  let arguments = (ins Tile_TileType:$data, Tile_TileType:$scales);
  let results = (outs Tile_TileType:$result);
  let assemblyFormat = "$data `,` $scales attr-dict `:` qualified(type($data)) `,` qualified(type($scales))";
}

def Block_FinishOp : Block_Op<"finish"> {
  let summary = "Waits for the results of asynchronous dots; `pending` later ones may still run";
  let description = [{
    With `passesTurn`, the other warpgroup may first start its dots.
  }];
  let arguments = (ins Variadic<Tile_TileType>:$inputs, Block_Count<0, 255>:$pending,
                       UnitAttr:$passesTurn);
  let results = (outs Variadic<Tile_TileType>:$outputs);
  let assemblyFormat = "$inputs attr-dict `:` functional-type($inputs, $outputs)";
}

//===- Shared memory -----------------------------------------------------------------------===//

def Block_AllocOp : Block_Op<"alloc"> {
  let summary = "A buffer in shared memory";
  let description = [{
    | Attribute | Meaning |
    |---|---|
    | `offset` | In bytes, once it has been chosen |
    | `fixed` | Hardware dictates the swizzle |
    | `resident` | TMA or a producer uses the buffer in its own time, so its space is never reused |
    | `staging` | It stages stores. Those of one size take turns in one place. |
    | `produced` | Producer waves copy to it |
    | `turns` | Each iteration of its planned loop will have the next slot |
  }];
  let arguments = (ins Block_SharedAttr:$layout, Block_Count<1, 64>:$slots, Block_Offset:$offset,
                       UnitAttr:$fixed, UnitAttr:$resident, UnitAttr:$staging, UnitAttr:$produced,
                       UnitAttr:$turns);
  let results = (outs Res<Block_Buffer, "", [MemAlloc]>:$result);
  let assemblyFormat = "attr-dict `:` qualified(type($result))";
}

def Block_SlotOp : Block_Op<"slot", [Pure, AllTypesMatch<["buffer", "result"]>]> {
  let summary = "Slot `(turn + ahead) % slots` of a buffer";
  let description = [{
    `turn` rises by one in each iteration of the loop marked `block.turns`. A buffer that is used
    without this op has one slot.
  }];
  let arguments = (ins Block_Buffer:$buffer, UI32:$turn, Block_Count<0, 63>:$ahead);
  let results = (outs Block_Buffer:$result);
  let assemblyFormat = "$buffer `[` $turn `+` $ahead `]` attr-dict `:` qualified(type($result))";
}

def Block_WriteOp : Block_Op<"write"> {
  let summary = "Writes a tile to a buffer, each position from the first thread that holds it";
  let arguments = (ins Block_Value:$value, Arg<Block_Buffer, "", [MemWrite]>:$buffer);
  let assemblyFormat = "$value `,` $buffer attr-dict `:` type(operands)";
}

def Block_WritePartOp : Block_Op<"write_part"> {
  let summary = "Writes part of a tile: along each of `axes`, the positions from its begin on";
  let description = [{
    The part is as long as the buffer's digits of that axis count: one position, if it has none.
  }];
  let arguments = (ins Tile_TileType:$value, Arg<Block_Buffer, "", [MemWrite]>:$buffer,
                       StrArrayAttr:$axes, Variadic<I64>:$begins);
  let assemblyFormat = [{
    $value `,` $buffer $axes `from` `(` $begins `)` attr-dict `:` qualified(type($value)) `,`
    qualified(type($buffer))
  }];
}

def Block_ReadOp : Block_Op<"read"> {
  let summary = "Reads a buffer in the result's layout";
  let description = [{
    A buffer of bytes may hold pairs of four bits, and then lacks the lowest digit of its first axis.
  }];
  let arguments = (ins Arg<Block_Buffer, "", [MemRead]>:$buffer);
  let results = (outs Block_Value:$result);
  let assemblyFormat = "$buffer attr-dict `:` functional-type(operands, results)";
}

def Block_GatherOp : Block_Op<"gather"> {
  let summary = "Reads a buffer with `axes` at these positions, which must be inside it";
  let arguments = (ins Arg<Block_Buffer, "", [MemRead]>:$buffer, StrArrayAttr:$axes,
                       Variadic<Block_Value>:$positions);
  let results = (outs Block_Value:$result);
  let assemblyFormat = [{
    $buffer $axes `=` `(` $positions `)` attr-dict `:` functional-type(operands, results)
  }];
}

def Block_ScatterAddOp : Block_Op<"scatter_add"> {
  let summary = "Adds to a buffer of one axis at `position`, atomically, where every mask holds";
  let description = [{
    No barrier is derived between it and a later read.
  }];
  let arguments = (ins Tile_TileType:$value, Arg<Block_Buffer, "", [MemRead, MemWrite]>:$buffer,
                       Tile_TileType:$position, Variadic<Block_Value>:$masks);
  let assemblyFormat = "$value `,` $buffer `[` $position `]` `if` `(` $masks `)` attr-dict `:` type(operands)";
}

def Block_CopyOp : Block_Op<"copy", [AttrSizedOperandSegments]> {
  let summary = "Starts a `block.load` that lands in a buffer without passing through registers";
  let description = [{
    A copy to a resident buffer is the producer's, and signals a ring as TMA does.
  }];
  let arguments = (ins Arg<Tile_TensorType, "", [MemRead]>:$tensor, Variadic<Block_Value>:$indices,
                       Variadic<Block_Value>:$masks, Arg<Block_Buffer, "", [MemWrite]>:$buffer,
                       Block_LayoutAttr:$layout, Optional<Block_RingType>:$ring);
  let assemblyFormat = [{
    $tensor `[` $indices `]` `if` `(` $masks `)` `to` $buffer (`signals` $ring^)? attr-dict `:`
    type(operands)
  }];
}

def Block_WaitOp : Block_Op<"wait"> {
  let summary = "Waits until only the last `pending` of this wave's copies to a buffer may be in flight";
  let arguments = (ins Block_Buffer:$buffer, Block_Count<0, 63>:$pending);
  let assemblyFormat = "$buffer attr-dict `:` type($buffer)";
}

def Block_CopyBoxOp : Block_Op<"copy_box", [AttrSizedOperandSegments]> {
  let summary = "Has TMA fill a buffer from the box that starts at `corner`";
  let description = [{
    `axes` names the axis along each dimension, or is empty there. Outside the tensor it gives zero.
  }];
  let arguments = (ins Arg<Tile_TensorType, "", [MemRead]>:$tensor, Variadic<I64>:$corner,
                       Arg<Block_Buffer, "", [MemWrite]>:$buffer, Optional<Block_RingType>:$ring,
                       StrArrayAttr:$axes);
  let assemblyFormat = [{
    $tensor `[` $corner `]` `to` $buffer (`signals` $ring^)? attr-dict `:` qualified(type($tensor))
    `,` type($buffer)
  }];
}

def Block_PrefetchOp : Block_Op<"prefetch"> {
  let summary = "Brings a box of a tensor to L2";
  let description = [{
    Its rows lie along the dimension `along`, and each has `columns` adjacent elements. Unless one of
    the two counts is 0, the box lies inside the tensor. Only a worker's prefetcher runs this.
  }];
  let arguments = (ins Tile_TensorType:$tensor, Variadic<I64>:$corner, I64:$rows, I64:$columns,
                       I64Attr:$along);
  let assemblyFormat = [{
    $tensor `[` $corner `]` $rows `along` $along `,` $columns attr-dict `:` qualified(type($tensor))
  }];
}

//===- Synchronisation ---------------------------------------------------------------------===//

def Block_BarrierOp : Block_Op<"barrier"> {
  let summary = "Waits for the computing waves, and for their accesses to shared memory";
  let description = [{
    With `global`, their accesses to tensors have finished too. With `passesTurn`, the other
    warpgroup may first start its dots.
  }];
  let arguments = (ins UnitAttr:$global, UnitAttr:$passesTurn);
  let assemblyFormat = "attr-dict";
  let hasVerifier = 0;
}

def Block_MeetOp : Block_Op<"meet"> {
  let summary = "A workgroup's part in the meetings of the ranks, where the launch gives it one";
  let description = [{
    It tells the other ranks that this one has begun the run, waits until all have, and with `fenced`
    acquires. With `closes` it is counted as done instead, after a release if `fenced`, and the last
    one meets the other ranks.
  }];
  let arguments = (ins UnitAttr:$closes, UnitAttr:$fenced);
  let assemblyFormat = "attr-dict";
  let hasVerifier = 0;
}

def Block_StaggerOp : Block_Op<"stagger"> {
  let summary = "Puts half of the waves one barrier behind the others, or with `end` undoes that";
  let arguments = (ins UnitAttr:$end);
  let assemblyFormat = "attr-dict";
}

def Block_ClusterOp : Block_Op<"cluster"> {
  let summary = "A barrier between staggered waves, after which this half computes or loads";
  let description = [{
    With `joined` there is no barrier: the half goes on computing, and reads its operands as it goes.
  }];
  let arguments = (ins UnitAttr:$computes, UnitAttr:$joined);
  let assemblyFormat = "attr-dict";
}

def Block_RoleOp : Block_Op<"role", [SingleBlock, NoTerminator, NoRegionArguments,
                                   HasParent<"::hkc::tile::KernelOp">]> {
  let summary = "Runs one region on threads that only load, and one on the computing waves";
  let regions = (region SizedRegion<1>:$producer, SizedRegion<1>:$consumer);
  let assemblyFormat = "`producer` $producer `consumer` $consumer attr-dict";
}

def Block_RingOp : Block_Op<"ring", [HasParent<"::hkc::tile::KernelOp">]> {
  let summary = "A full and an empty barrier for each of `slots` slots, to which TMA brings `bytes`";
  let arguments = (ins Block_Count<1, 64>:$slots, Block_Count<0, 0x7FFFFFFF>:$bytes,
                       Block_Offset:$offset);
  let results = (outs Block_RingType:$result);
  let assemblyFormat = "attr-dict";
  let hasVerifier = 0;
}

def Block_AcquireOp : Block_Op<"acquire"> {
  let summary = "Waits until the ring's next slot is this role's, and gives its turn";
  let arguments = (ins Block_RingType:$ring);
  let results = (outs UI32:$turn);
  let assemblyFormat = "$ring attr-dict";
}

def Block_ReleaseOp : Block_Op<"release"> {
  let summary = "Hands the slot that was acquired last to the other role";
  let arguments = (ins Block_RingType:$ring);
  let assemblyFormat = "$ring attr-dict";
}

#endif
