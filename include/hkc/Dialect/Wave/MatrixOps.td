// The wave dialect's steps on the tensor cores. Each names one of the target's matrix atoms.

#ifndef HKC_WAVE_MATRIX_OPS
#define HKC_WAVE_MATRIX_OPS

include "hkc/Dialect/Wave/WaveBase.td"

def Wave_MmaOp : Wave_EffectOp<"mma", Wave_Stays, [AttrSizedOperandSegments]> {
  let summary = "`accumulator[index] += outer * inner`, on operands in registers";
  let description = [{
    A scaled atom takes scales for each operand, and a sparse one the `places` of the kept values.
    Where lanes hold those of several steps, `selectors` say for each which lanes hold this one's.

    ```mlir
    wave.mma "mma_bf16" %sum[%i] += %a, %b
        : !wave.variable<8, vector<4xf32>>, ui32, vector<8xbf16>, vector<4xbf16>
    ```
  }];
  let arguments = (ins StrAttr:$atom, Arg<Wave_Array, "", [MemRead, MemWrite]>:$accumulator,
                       UI32:$index, Wave_Data:$outer, Optional<Wave_Data>:$outerScale,
                       Wave_Data:$inner, Optional<Wave_Data>:$innerScale,
                       Optional<Wave_Data>:$places, Variadic<UI32>:$selectors);
  let assemblyFormat = [{
    $atom $accumulator `[` $index `]` `+` `` `=` $outer (`by` $outerScale^)? `,` $inner
    (`by` $innerScale^)? (`at` $places^)? (`from` $selectors^)? attr-dict `:` type(operands)
  }];
  let hasVerifier = 1;
}

def Wave_AsyncMmaOp : Wave_EffectOp<"async_mma", [MemRead<Wave_Shared>] # Wave_Stays> {
  let summary = "Starts a step that reads shared memory, on the registers from `index` on";
  let description = [{
    `inner` is a `wave.matrix_descriptor`, and `outer` is one or a vector. The step is `width` wide
    along the inner axis, and unless it `adds` it overwrites the accumulator. An operand is
    *transposed* if it is adjacent along its own axis. A sparse atom takes `sparse`: the places of
    the kept values, and which lanes hold those of this step.
  }];
  let arguments = (ins StrAttr:$atom, Arg<Wave_Array, "", [MemRead, MemWrite]>:$accumulator,
                       UI32:$index, Wave_Data:$outer, UI64:$inner, I1:$adds,
                       Variadic<Wave_Data>:$sparse, Wave_Range<8, 256>:$width,
                       UnitAttr:$outerTransposed, UnitAttr:$innerTransposed);
  let assemblyFormat = [{
    $atom `width` $width $accumulator `[` $index `]` `+` `` `=` $outer `,` $inner `if` $adds
    (`at` $sparse^)? attr-dict `:` type(operands)
  }];
  let hasVerifier = 1;
}

def Wave_MmaGroupOp : Wave_EffectOp<"mma_group", Wave_Orders> {
  let summary = "Opens a group of asynchronous steps, or with `commits` closes and counts it";
  let arguments = (ins UnitAttr:$commits);
  let assemblyFormat = "attr-dict";
}

def Wave_MatrixStartOp : Wave_EffectOp<"matrix_start", Wave_Stays> {
  let summary = "An address in units of 16 bytes, which compilers must take for a new one";
  let arguments = (ins UI32:$address);
  let results = (outs UI32:$result);
  let assemblyFormat = "$address attr-dict";
}

def Wave_MatrixDescriptorOp : Wave_Op<"matrix_descriptor", [Pure]> {
  let summary = "Names an operand of swizzled rows of `row` bytes, in slabs `slab` bytes apart";
  let arguments = (ins UI32:$start, I64Attr:$row, Wave_Range<0, 262144>:$slab);
  let results = (outs UI64:$result);
  let assemblyFormat = "$start `row` $row `slab` $slab attr-dict";
  let hasVerifier = 1;
}

def Wave_InterleaveOp : Wave_EffectOp<"interleave", Wave_Stays> {
  let summary = "Has the reads of shared memory above run a little ahead of their `steps` steps";
  let arguments = (ins Wave_Range<1, 1048576>:$steps);
  let assemblyFormat = "$steps attr-dict";
}

#endif
