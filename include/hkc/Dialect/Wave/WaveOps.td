// The wave dialect's ops: here the kernel, registers and lanes.

#ifndef HKC_WAVE_OPS
#define HKC_WAVE_OPS

include "hkc/Dialect/Wave/MemoryOps.td"
include "hkc/Dialect/Wave/MatrixOps.td"
include "hkc/Dialect/Wave/SyncOps.td"
include "mlir/IR/SymbolInterfaces.td"
include "mlir/Interfaces/LoopLikeInterface.td"

def Wave_KernelOp : Wave_Op<"kernel", [IsolatedFromAbove, Symbol, SingleBlock, NoTerminator]> {
  let summary = "A kernel, ready to print";
  let description = [{
    `inputs` says what the launch passes for each argument of the block. With `task` it is a
    function that a persistent kernel calls for each point.

    ```mlir
    wave.kernel @fill for "gfx950" <threads = 64, waves = 1> [#wave.argument<pointer of "Y">] {
    ^bb0(%y: !wave.pointer<f32, written>):
    }
    ```
  }];
  let arguments = (ins SymbolNameAttr:$sym_name, StrAttr:$target, Wave_WorkgroupAttr:$workgroup,
                       TypedArrayAttrBase<Wave_ArgumentAttr, "what the launch passes">:$inputs,
                       OptionalAttr<Wave_TaskLevel>:$task);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = [{
    $sym_name `for` $target $workgroup (`on` $task^)? $inputs attr-dict-with-keyword $region
  }];
  let hasRegionVerifier = 1;
}

def Wave_UnrollOp : Wave_Op<"unroll", [SingleBlock, NoTerminator, RecursiveMemoryEffects,
                                       DeclareOpInterfaceMethods<LoopLikeOpInterface>]> {
  let summary = "Repeats its block for a `ui32` of 0 .. `count`, at compile time";
  let arguments = (ins Wave_Range<1, 1048576>:$count);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = "$count attr-dict-with-keyword $region";
  let hasRegionVerifier = 1;
}

//===- Registers ---------------------------------------------------------------------------===//

def Wave_VariableOp : Wave_Op<"variable"> {
  let summary = "Declares registers, such as this lane's fragment of a tile";
  let results = (outs Res<Wave_VariableType, "", [MemAlloc]>:$result);
  let assemblyFormat = "attr-dict `:` qualified(type($result))";
}

def Wave_GetOp : Wave_Op<"get"> {
  let summary = "Reads `variable[indices]...`: one index for an array, and one more into a vector";
  let arguments = (ins Arg<Wave_VariableType, "", [MemRead]>:$variable, Variadic<UI32>:$indices);
  let results = (outs Wave_Data:$result);
  let assemblyFormat = [{
    $variable `[` $indices `]` attr-dict `:` qualified(type($variable)) `->` type($result)
  }];
  let hasVerifier = 1;
}

def Wave_SetOp : Wave_Op<"set"> {
  let summary = "Writes `variable[indices]...`";
  let arguments = (ins Wave_Data:$value, Arg<Wave_VariableType, "", [MemWrite]>:$variable,
                       Variadic<UI32>:$indices);
  let assemblyFormat = [{
    $value `,` $variable `[` $indices `]` attr-dict `:` type($value) `,` qualified(type($variable))
  }];
  let hasVerifier = 1;
}

def Wave_SetPartOp : Wave_Op<"set_part"> {
  let summary = "Writes whole registers of the vector `variable[index]`, from element `first` on";
  let arguments = (ins Arg<Wave_Array, "", [MemRead, MemWrite]>:$variable, UI32:$index,
                       UI32:$first, Wave_Data:$value);
  let assemblyFormat = [{
    $value `,` $variable `[` $index `]` `at` $first attr-dict `:` type($value) `,`
    qualified(type($variable))
  }];
  let hasVerifier = 1;
}

//===- Arithmetic --------------------------------------------------------------------------===//

def Wave_MathOp : Wave_Op<"math", [Pure]> {
  let summary = "Arithmetic in a form that the lowering chose";
  let description = [{
    | `kind` | Gives |
    |---|---|
    | `fused` | `a * b + c`, rounded once |
    | `plus`, `minus` | `a + b` and `a - b`, with the right sign where one is a constant zero |
    | `quiet` | `a`, with a signalling NaN made quiet |
    | `opaque` | `a`, of whose bits the compiler knows nothing |
    | `larger_number` | the maximum of two that are not NaN |
    | `quick_exp`, `quick_exp2`, `quick_sigmoid` | those functions, with subnormal results as 0 |
    | `quick_exp2_unless` | `a ? b : quick_exp2(b)`, by one predicated instruction |
    | `divide`, `remainder_of`, `cdiv` | those of integers; with `uniform`, all lanes agree |
  }];
  let arguments = (ins Wave_MathKind:$kind, Variadic<Wave_Scalar>:$inputs, UnitAttr:$uniform);
  let results = (outs Wave_Scalar:$result);
  let assemblyFormat = "$kind $inputs attr-dict `:` functional-type($inputs, $result)";
  let hasVerifier = 1;
}

def Wave_RepackOp : Wave_Op<"repack", [Pure]> {
  let summary = "Moves elements that are narrower than a register";
  let description = [{
    | `kind` | Gives |
    |---|---|
    | `convert_pair` | two `f32` rounded to 16 bits, or four to 8 bits, in one register |
    | `part_of` | the elements of vector `a` from `b` on, in whole registers |
    | `nibble_at` | the half of byte `a` that holds the element numbered `b` |
    | `pack_nibbles`, `unpack_nibbles` | 4-bit elements two to a byte, or one to a byte again |
    | `nibble_pair` | byte `b` of the word `a` as two `bf16`: its halves less 143, or if signed less 135 |
    | `subtract_pairs`, `multiply_pairs` | that of two pairs of `bf16` |
    | `bits_as` | the same four bytes, as another type |
  }];
  let arguments = (ins Wave_RepackKind:$kind, Variadic<Wave_Data>:$inputs);
  let results = (outs Wave_Data:$result);
  let assemblyFormat = "$kind $inputs attr-dict `:` functional-type($inputs, $result)";
  let hasVerifier = 1;
}

//===- Lanes -------------------------------------------------------------------------------===//

def Wave_IdOp : Wave_Op<"id", [DeclareOpInterfaceMethods<MemoryEffectsOpInterface>]> {
  let summary = "The number of this lane, wave or workgroup";
  let description = [{
    A task reads its numbers anew, so that its addresses are not kept while other tasks run.
  }];
  let arguments = (ins Wave_IdKind:$kind);
  let results = (outs UI32:$result);
  let assemblyFormat = "$kind attr-dict";
}

def Wave_UniformOp : Wave_EffectOp<"uniform", Wave_Stays, [AllTypesMatch<["value", "result"]>]> {
  let summary = "A value that all lanes share, in a scalar register if there are any";
  let arguments = (ins Wave_Scalar:$value);
  let results = (outs Wave_Scalar:$result);
  let assemblyFormat = "$value attr-dict `:` type($result)";
}

def Wave_ShuffleXorOp
    : Wave_EffectOp<"shuffle_xor", Wave_Stays, [AllTypesMatch<["value", "result"]>]> {
  let summary = "The value that lane `lane ^ mask` has";
  let arguments = (ins Wave_Scalar:$value, Wave_Range<1, 63>:$mask);
  let results = (outs Wave_Scalar:$result);
  let assemblyFormat = "$value `,` $mask attr-dict `:` type($result)";
}

def Wave_AnyOp : Wave_EffectOp<"any", Wave_Stays> {
  let summary = "Whether a condition holds in any lane; with `rarely`, it is expected not to";
  let arguments = (ins I1:$condition, UnitAttr:$rarely);
  let results = (outs I1:$result);
  let assemblyFormat = "$condition attr-dict";
}

def Wave_ElectOp : Wave_EffectOp<"elect", [MemRead<Wave_Shared>] # Wave_Stays> {
  let summary = "True in one lane; with `publishes`, once TMA can read what the wave has written";
  let arguments = (ins UnitAttr:$publishes);
  let results = (outs I1:$result);
  let assemblyFormat = "attr-dict";
}

//===- Hints -------------------------------------------------------------------------------===//

def Wave_PinOp : Wave_EffectOp<"pin", Wave_Stays> {
  let summary = "The registers must have been computed by here, and are used only from here on";
  let description = [{
    `accumulators` must be in the registers that only the matrix unit computes with. A
    `sparse_index` of zero is made valid.
  }];
  let arguments = (ins Wave_PinKind:$kind, Arg<Wave_Array, "", [MemRead, MemWrite]>:$variable);
  let assemblyFormat = "$kind $variable attr-dict `:` qualified(type($variable))";
}

def Wave_DisguiseOp : Wave_EffectOp<"disguise", Wave_Stays> {
  let summary = "A simple value that compilers must take for a new one";
  let description = [{
    `afresh` gives its `ui32` back, `one_unless` gives 1 or where its condition holds -1, and
    `lowest_after` gives -inf once its `f32` is ready.
  }];
  let arguments = (ins Wave_DisguiseKind:$kind, Wave_Scalar:$input);
  let results = (outs Wave_Scalar:$result);
  let assemblyFormat = "$kind $input attr-dict `:` functional-type($input, $result)";
  let hasVerifier = 1;
}

def Wave_HintOp : Wave_EffectOp<"hint", Wave_Stays> {
  let summary = "Marks a rare path, ends a basic block, or waits out the longest matrix step";
  let arguments = (ins Wave_HintKind:$kind);
  let assemblyFormat = "$kind attr-dict";
}

#endif
