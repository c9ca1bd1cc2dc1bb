// The wave dialect's waits, barriers and fences.

#ifndef HKC_WAVE_SYNC_OPS
#define HKC_WAVE_SYNC_OPS

include "hkc/Dialect/Wave/WaveBase.td"

//===- Work in flight ----------------------------------------------------------------------===//

def Wave_IssuedOp : Wave_EffectOp<"issued", Wave_Stays> {
  let summary = "Marks the end of one fill of the buffer numbered `buffer`";
  let arguments = (ins I64Attr:$buffer);
  let assemblyFormat = "$buffer attr-dict";
}

def Wave_AwaitOp : Wave_EffectOp<"await", Wave_Orders> {
  let summary = "Waits for all but the last `pending` fills of a buffer; its count is still open";
  let arguments = (ins I64Attr:$buffer, Wave_Range<0, 255>:$pending);
  let assemblyFormat = "$buffer `pending` $pending attr-dict";
}

def Wave_WaitOp : Wave_EffectOp<"wait", Wave_Orders> {
  let summary = "Waits until at most `pending` are in flight on a counter";
  let arguments = (ins Wave_Counter:$counter, Wave_Range<0, 63>:$pending);
  let assemblyFormat = "$counter `pending` $pending attr-dict";
}

//===- Among waves -------------------------------------------------------------------------===//

def Wave_BarrierOp : Wave_EffectOp<"barrier", Wave_Orders> {
  let summary = "Waits for other threads";
  let description = [{
    | `kind` | Waits for |
    |---|---|
    | `shared` | the computing waves, and their accesses to shared memory |
    | `global` | their accesses to tensors too |
    | `wave_shared`, `wave_global` | the same, of this wave alone |
    | `with_producer` | every wave |
    | `to_compute` | the other half of a ping-pong, and then takes priority over it |
    | `to_load`, `to_load_after_reads` | that half, giving way; the second for its own reads too |
    | `opens_page` | nothing: a task's producer lets the computing waves start it |
  }];
  let arguments = (ins Wave_BarrierKind:$kind);
  let assemblyFormat = "$kind attr-dict";
}

def Wave_TurnOp : Wave_EffectOp<"turn", Wave_Orders> {
  let summary = "Waits for the turn of a group of four waves, or `passes` the turn to that group";
  let arguments = (ins UI32:$group, UnitAttr:$passes);
  let assemblyFormat = "$group attr-dict";
}

def Wave_PublishOp : Wave_EffectOp<"publish", Wave_Orders> {
  let summary = "Orders this thread's use of shared memory before that of TMA and the tensor cores";
  let assemblyFormat = "attr-dict";
}

def Wave_SetRegistersOp : Wave_EffectOp<"set_registers", Wave_Stays> {
  let summary = "Gives up registers, or with `grows` takes them, until each lane has `count`";
  let arguments = (ins Wave_Range<24, 256>:$count, UnitAttr:$grows);
  let assemblyFormat = "$count attr-dict";
}

def Wave_RingInitOp : Wave_EffectOp<"ring_init", Wave_Orders> {
  let summary = "Sets up a full and an empty barrier for each of `slots` slots, 16 bytes apart";
  let description = [{
    A slot is full when `fillers` threads have arrived, and TMA has brought what they expect.
  }];
  let arguments = (ins UI32:$ring, Wave_Range<1, 255>:$slots,
                       DefaultValuedOptionalAttr<Wave_Range<1, 1024>, "1">:$fillers);
  let assemblyFormat = "$ring `slots` $slots attr-dict";
}

def Wave_RingEndOp : Wave_EffectOp<"ring_end", Wave_Orders> {
  let summary = "Frees the memory of a ring's barriers for other uses, once no thread needs them";
  let arguments = (ins UI32:$ring, Wave_Range<1, 255>:$slots);
  let assemblyFormat = "$ring `slots` $slots attr-dict";
}

def Wave_RingWaitOp : Wave_EffectOp<"ring_wait", Wave_Orders> {
  let summary = "Waits until a slot is full; or until it is empty, and then expects `bytes` in it";
  let arguments = (ins UI32:$slot, UI32:$round, Optional<UI32>:$bytes);
  let assemblyFormat = "$slot `round` $round (`expects` $bytes^)? attr-dict";
}

def Wave_RingReleaseOp : Wave_EffectOp<"ring_release", Wave_Orders> {
  let summary = "This wave has finished with a slot";
  let arguments = (ins UI32:$slot);
  let assemblyFormat = "$slot attr-dict";
}

def Wave_RingFillOp : Wave_EffectOp<"ring_fill", Wave_Orders> {
  let summary = "Arrives at a slot's full barrier, once this lane's copies have landed";
  let arguments = (ins UI32:$slot);
  let assemblyFormat = "$slot attr-dict";
}

//===- Among workgroups and ranks ----------------------------------------------------------===//

def Wave_FenceOp : Wave_EffectOp<"fence", Wave_Orders> {
  let summary = "Orders this thread's accesses to global memory";
  let arguments = (ins Wave_FenceKind:$kind, Wave_Scope:$scope);
  let assemblyFormat = "$kind $scope attr-dict";
}

def Wave_MeetOp : Wave_EffectOp<"meet", Wave_Orders> {
  let summary = "Opens a run of the ranks, given its `workgroup`, or else closes the launch";
  let arguments = (ins Wave_WorldType:$world, UI64:$duties0, UI64:$duties1,
                       Optional<UI32>:$workgroup, UI32:$lane, UI32:$wave, UnitAttr:$fenced);
  let assemblyFormat = [{
    $world `[` $duties0 `,` $duties1 `]` $lane `,` $wave (`opens` $workgroup^)? attr-dict
  }];
}

#endif
