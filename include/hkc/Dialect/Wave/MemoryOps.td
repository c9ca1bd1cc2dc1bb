// The wave dialect's accesses to global and shared memory.

#ifndef HKC_WAVE_MEMORY_OPS
#define HKC_WAVE_MEMORY_OPS

include "hkc/Dialect/Wave/WaveBase.td"

defvar Wave_Updates = [MemRead<Wave_Global>, MemWrite<Wave_Global>];
defvar Wave_Copies = [MemRead<Wave_Global>, MemWrite<Wave_Shared>];

//===- Through pointers --------------------------------------------------------------------===//

def Wave_AdvanceOp : Wave_Op<"advance", [Pure, AllTypesMatch<["base", "result"]>]> {
  let summary = "The address `offset` bytes further on";
  let arguments = (ins Wave_PointerType:$base, UI64:$offset);
  let results = (outs Wave_PointerType:$result);
  let assemblyFormat = "$base `,` $offset attr-dict `:` qualified(type($result))";
}

def Wave_OnRankOp : Wave_EffectOp<"on_rank", [MemRead<Wave_Global>] # Wave_Stays,
                                  [AllTypesMatch<["base", "result"]>]> {
  let summary = "The same place in the heap of rank `peer`";
  let arguments = (ins Wave_WorldType:$world, Wave_PointerType:$base, UI32:$peer);
  let results = (outs Wave_PointerType:$result);
  let assemblyFormat = "$base `,` $peer `in` $world attr-dict `:` qualified(type($result))";
}

def Wave_LoadOp : Wave_Op<"load", [DeclareOpInterfaceMethods<MemoryEffectsOpInterface>]> {
  let summary = "Reads global memory where `live`, and gives zero elsewhere";
  let description = [{
    With `unbranched`, other lanes read that zero from memory, so no branch keeps loads apart.
  }];
  let arguments = (ins Wave_PointerType:$base, UI64:$offset, I1:$live, UnitAttr:$unbranched);
  let results = (outs Wave_Data:$result);
  let assemblyFormat = [{
    $base `[` $offset `]` `if` $live attr-dict `:` qualified(type($base)) `->` type($result)
  }];
  let hasVerifier = 1;
}

def Wave_StoreOp : Wave_EffectOp<"store", [MemWrite<Wave_Global>]> {
  let summary = "Writes global memory where `live`";
  let arguments = (ins Wave_WrittenPointer:$base, UI64:$offset, I1:$live, Wave_Data:$value);
  let assemblyFormat = [{
    $value `,` $base `[` $offset `]` `if` $live attr-dict `:` type($value) `,`
    qualified(type($base))
  }];
  let hasVerifier = 1;
}

def Wave_StoreNibbleOp : Wave_EffectOp<"store_nibble", Wave_Updates> {
  let summary = "Writes the 4-bit element numbered `index`, and keeps the other half of its byte";
  let arguments = (ins Wave_WrittenPointer:$base, UI64:$offset, I1:$live, UI32:$index,
                       Wave_Scalar:$value);
  let assemblyFormat = [{
    $value `,` $base `[` $offset `]` `at` $index `if` $live attr-dict `:` type($value) `,`
    qualified(type($base))
  }];
  let hasVerifier = 1;
}

def Wave_AtomicOp : Wave_EffectOp<"atomic", Wave_Updates, [AttrSizedOperandSegments]> {
  let summary = "A relaxed atomic access where `live`; it gives the old value";
  let description = [{
    `cas` takes the expected value and the new one, `load` none, and `wait` the least that ends it.
    A `flag` counts within one run of the ranks. Flags and waits need the `world`.
  }];
  let arguments = (ins Wave_AtomicKind:$kind, Wave_WrittenPointer:$base, UI64:$offset, I1:$live,
                       Variadic<Wave_Scalar>:$values, Optional<Wave_WorldType>:$world,
                       Wave_Scope:$scope, UnitAttr:$flag);
  let results = (outs Optional<Wave_Scalar>:$result);
  let assemblyFormat = [{
    $kind $scope $base `[` $offset `]` `if` $live `with` `(` $values `)` (`in` $world^)? attr-dict
    `:` qualified(type($base)) `,` functional-type($values, results)
  }];
  let hasVerifier = 1;
}

def Wave_AddVectorOp : Wave_EffectOp<"add_vector", Wave_Updates> {
  let summary = "Adds each element of an aligned vector atomically, where `live`";
  let arguments = (ins Wave_WrittenPointer:$base, UI64:$offset, I1:$live, Wave_Data:$value);
  let assemblyFormat = [{
    $value `,` $base `[` $offset `]` `if` $live attr-dict `:` type($value) `,`
    qualified(type($base))
  }];
  let hasVerifier = 1;
}

def Wave_LogOp : Wave_EffectOp<"log", Wave_Updates> {
  let summary = "Appends a message's number and its values to a log of `capacity` words";
  let arguments = (ins Wave_WrittenPointer:$base, Variadic<I64>:$words,
                       ConfinedAttr<I64Attr, [IntNonNegative]>:$capacity, UnitAttr:$fails);
  let assemblyFormat = "$base `(` $words `)` `of` $capacity attr-dict `:` qualified(type($base))";
  let hasVerifier = 1;
}

//===- Through descriptors -----------------------------------------------------------------===//

def Wave_BufferOfOp : Wave_Op<"buffer_of", [Pure]> {
  let summary = "A descriptor of the tensor at `base`, or unless `live` of nothing";
  let arguments = (ins Wave_PointerType:$base, I1:$live);
  let results = (outs Wave_DescriptorType:$result);
  let assemblyFormat = "$base `if` $live attr-dict `:` qualified(type($base))";
}

def Wave_BufferLoadOp
    : Wave_Op<"buffer_load", [DeclareOpInterfaceMethods<MemoryEffectsOpInterface>]> {
  let summary = "Reads at `offset + start`, of which all lanes share the second";
  let description = [{
    With `streams`, the data is not worth keeping in caches.
  }];
  let arguments = (ins Wave_DescriptorType:$buffer, UI32:$offset, UI32:$start, UnitAttr:$streams);
  let results = (outs Wave_Data:$result);
  let assemblyFormat = "$buffer `[` $offset `+` $start `]` attr-dict `:` type($result)";
  let hasVerifier = 1;
}

def Wave_BufferStoreOp : Wave_EffectOp<"buffer_store", [MemWrite<Wave_Global>]> {
  let summary = "Writes at `offset`";
  let arguments = (ins Wave_DescriptorType:$buffer, UI32:$offset, Wave_Data:$value);
  let assemblyFormat = "$value `,` $buffer `[` $offset `]` attr-dict `:` type($value)";
  let hasVerifier = 1;
}

def Wave_BufferAddOp : Wave_EffectOp<"buffer_add", Wave_Updates> {
  let summary = "Adds atomically at `offset + start`";
  let arguments = (ins Wave_DescriptorType:$buffer, UI32:$offset, UI32:$start, F32:$value);
  let assemblyFormat = "$value `,` $buffer `[` $offset `+` $start `]` attr-dict";
}

//===- Shared memory -----------------------------------------------------------------------===//

def Wave_SharedBaseOp : Wave_Op<"shared_base", [Pure]> {
  let summary = "The address `offset` bytes into shared memory";
  let arguments = (ins Wave_Range<0, 16777216>:$offset);
  let results = (outs UI32:$result);
  let assemblyFormat = "$offset attr-dict";
}

def Wave_SharedReadOp
    : Wave_Op<"shared_read", [DeclareOpInterfaceMethods<MemoryEffectsOpInterface>]> {
  let summary = "Reads shared memory; unless `plain`, lanes receive parts of others' reads";
  let arguments = (ins UI32:$address, Wave_Exchange:$exchange);
  let results = (outs Wave_Data:$result);
  let assemblyFormat = "$exchange $address attr-dict `:` type($result)";
  let hasVerifier = 1;
}

def Wave_SharedWriteOp : Wave_EffectOp<"shared_write", [MemWrite<Wave_Shared>]> {
  let summary = "Writes shared memory: the reverse of `wave.shared_read`";
  let arguments = (ins UI32:$address, Wave_Data:$value, Wave_Exchange:$exchange);
  let assemblyFormat = "$exchange $value `,` $address attr-dict `:` type($value)";
  let hasVerifier = 1;
}

def Wave_SharedAddOp : Wave_EffectOp<"shared_add", [MemRead<Wave_Shared>, MemWrite<Wave_Shared>]> {
  let summary = "Adds to a word of shared memory atomically, where `live`";
  let arguments = (ins UI32:$address, I1:$live, UI32:$value);
  let assemblyFormat = "$value `,` $address `if` $live attr-dict";
}

//===- Asynchronous copies -----------------------------------------------------------------===//

def Wave_Counted : NativeOpTrait<"Counted"> { let cppNamespace = "::hkc::wave"; }

def Wave_CopyOp : Wave_EffectOp<"copy", Wave_Copies> {
  let summary = "Starts to copy 16 bytes, or unless `live` zeros, to `address`";
  let description = [{
    With `recurs`, the workgroup will soon copy the same bytes again, so L1 should keep them.
  }];
  let arguments = (ins UI32:$address, Wave_PointerType:$base, UI64:$offset, I1:$live,
                       UnitAttr:$streams, UnitAttr:$recurs);
  let assemblyFormat = [{
    $base `[` $offset `]` `if` $live `to` $address attr-dict `:` qualified(type($base))
  }];
}

def Wave_CommitCopiesOp : Wave_EffectOp<"commit_copies", Wave_Stays, [Wave_Counted]> {
  let summary = "Counts every `wave.copy` since the last commit as one copy in flight";
  let assemblyFormat = "attr-dict";
}

def Wave_BufferCopyOp : Wave_EffectOp<"buffer_copy", Wave_Copies # Wave_Stays, [Wave_Counted]> {
  let summary = "Starts one copy of 16 bytes for each lane, which land side by side from `address`";
  let arguments = (ins UI32:$address, Wave_DescriptorType:$buffer, UI32:$offset, UI32:$start,
                       UnitAttr:$streams);
  let assemblyFormat = "$buffer `[` $offset `+` $start `]` `to` $address attr-dict";
}

def Wave_PrefetchOp : Wave_EffectOp<"prefetch", Wave_Stays> {
  let summary = "Brings `rows` runs of `bytes`, which lie `stride` bytes apart, to L2";
  let description = [{
    It first waits until the worker's other waves are near enough behind.
  }];
  let arguments = (ins Wave_PointerType:$base, UI64:$offset, UI64:$stride, UI32:$rows, UI32:$bytes);
  let assemblyFormat = [{
    $base `[` $offset `]` $rows `of` $bytes `every` $stride attr-dict `:` qualified(type($base))
  }];
}

def Wave_StreamedOp : Wave_EffectOp<"streamed", Wave_Stays> {
  let summary = "Tells the prefetcher that the workgroup has asked for so many more of its bytes";
  let arguments = (ins UI32:$bytes);
  let assemblyFormat = "$bytes attr-dict";
}

def Wave_PrefetchMapOp : Wave_EffectOp<"prefetch_map", Wave_Stays> {
  let summary = "Brings a tensor map to TMA's cache";
  let arguments = (ins Wave_TensorMapType:$map);
  let assemblyFormat = "$map attr-dict `:` qualified(type($map))";
}

def Wave_TmaLoadOp : Wave_EffectOp<"tma_load", Wave_Copies> {
  let summary = "Has TMA copy the box at `corner` to `address`, and count its bytes at `slot`";
  let arguments = (ins UI32:$address, Wave_TensorMapType:$map, UI32:$slot, Variadic<UI32>:$corner,
                       UnitAttr:$streams);
  let assemblyFormat = [{
    $map `[` $corner `]` `to` $address `signals` $slot attr-dict `:` qualified(type($map))
  }];
  let hasVerifier = 1;
}

def Wave_TmaStoreOp : Wave_EffectOp<"tma_store", [MemRead<Wave_Shared>] # Wave_Updates> {
  let summary = "Has TMA copy, or with `adds` add, from `address` to the box at `corner`";
  let arguments = (ins UI32:$address, Wave_TensorMapType:$map, Variadic<UI32>:$corner,
                       UnitAttr:$adds);
  let assemblyFormat = "$address `to` $map `[` $corner `]` attr-dict `:` qualified(type($map))";
  let hasVerifier = 1;
}

#endif
