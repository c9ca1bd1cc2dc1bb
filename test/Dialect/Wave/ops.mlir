// Every op prints in a form that parses back, in both of MLIR's syntaxes.
// RUN: hkc-opt %s | hkc-opt --mlir-print-op-generic | hkc-opt | FileCheck %s

// CHECK-LABEL: wave.kernel @registers for "gfx950" <threads = 64, waves = 1, occupancy = 2>
wave.kernel @registers for "gfx950" <threads = 64, waves = 1, occupancy = 2>
    [#wave.argument<value of "x">] {
^bb0(%x: f32):
  %lane = wave.id lane
  %live = tile.constant true
  %v = wave.variable : !wave.variable<4, vector<8xbf16>>
  // CHECK: wave.unroll 4
  wave.unroll 4 {
  ^bb0(%i: ui32):
    %all = wave.get %v[%i] : !wave.variable<4, vector<8xbf16>> -> vector<8xbf16>
    %one = wave.get %v[%i, %i] : !wave.variable<4, vector<8xbf16>> -> bf16
    wave.set %one, %v[%i, %lane] : bf16, !wave.variable<4, vector<8xbf16>>
    // CHECK: wave.repack part_of
    %half = wave.repack part_of %all, %i : (vector<8xbf16>, ui32) -> vector<4xbf16>
    wave.set_part %half, %v[%i] at %i : vector<4xbf16>, !wave.variable<4, vector<8xbf16>>
  }
  // CHECK: wave.math fused
  %f = wave.math fused %x, %x, %x : (f32, f32, f32) -> f32
  %q = wave.math divide %lane, %lane {uniform} : (ui32, ui32) -> ui32
  %u = wave.uniform %f : f32
  // CHECK: wave.shuffle_xor %{{.*}}, 16 : f32
  %s = wave.shuffle_xor %f, 16 : f32
  %any = wave.any %live {rarely}
  %fresh = wave.disguise afresh %q : (ui32) -> ui32
  wave.pin accumulators %v : !wave.variable<4, vector<8xbf16>>
  wave.hint end_block
}

// CHECK-LABEL: wave.kernel @cdna
wave.kernel @cdna for "gfx950" <threads = 512, waves = 8, shared_bytes = 1024>
    [#wave.argument<pointer of "A">] {
^bb0(%a: !wave.pointer<bf16, written>):
  %i = wave.id lane
  %live = tile.constant true
  %x = tile.constant 1.0 : f32
  %shared = wave.shared_base 0
  %buffer = wave.buffer_of %a if %live : !wave.pointer<bf16, written>
  // CHECK: wave.buffer_load {{.*}} {streams} : vector<8xbf16>
  %data = wave.buffer_load %buffer[%i + %i] {streams} : vector<8xbf16>
  wave.buffer_store %data, %buffer[%i] : vector<8xbf16>
  wave.buffer_add %x, %buffer[%i + %i]
  wave.buffer_copy %buffer[%i + %i] to %shared
  wave.issued 0
  wave.await 0 pending 1
  // CHECK: wave.shared_read transposed %{{.*}}
  %turned = wave.shared_read transposed %shared : vector<4xbf16>
  wave.shared_write plain %data, %shared : vector<8xbf16>
  %sum = wave.variable : !wave.variable<2, vector<4xf32>>
  // CHECK: wave.mma "mfma_f32_16x16x32_bf16"
  wave.mma "mfma_f32_16x16x32_bf16" %sum[%i] += %data, %data
      : !wave.variable<2, vector<4xf32>>, ui32, vector<8xbf16>, vector<8xbf16>
  wave.interleave 8
  wave.barrier to_compute
}

!map = !wave.tensor_map<dims [1, 0], box [64, 128], swizzle 128>

// CHECK-LABEL: wave.kernel @hopper
// CHECK: !wave.tensor_map<dims [1, 0], box [64, 128], swizzle 128>
wave.kernel @hopper for "sm_90a" <threads = 256, waves = 4, shared_bytes = 32768>
    [#wave.argument<tensor_map of "A">, #wave.argument<pointer of "B">,
     #wave.argument<duties dim 1>] {
^bb0(%map: !map, %b: !wave.pointer<bf16, constant>, %offset: ui64):
  %i = wave.id wave
  %shared = wave.shared_base 0
  %first = wave.elect {publishes}
  wave.copy %b[%offset] if %first to %shared : !wave.pointer<bf16, constant>
  wave.commit_copies
  wave.ring_init %shared slots 4
  wave.set_registers 232 {grows}
  // CHECK: wave.ring_wait {{.*}} expects
  wave.ring_wait %shared round %i expects %i
  wave.tma_load %map[%i, %i] to %shared signals %shared : !map
  wave.tma_store %shared to %map[%i, %i] {adds} : !map
  wave.ring_release %shared
  wave.publish
  wave.turn %i {passes}
  %start = wave.matrix_start %shared
  %operand = wave.matrix_descriptor %start row 128 slab 0
  %sum = wave.variable : !wave.variable<64, f32>
  wave.mma_group
  // CHECK: wave.async_mma "wgmma_bf16" width 128
  wave.async_mma "wgmma_bf16" width 128 %sum[%i] += %operand, %operand if %first
      : !wave.variable<64, f32>, ui32, ui64, ui64, i1
  wave.mma_group {commits}
  wave.wait mma pending 0
}

// CHECK-LABEL: wave.kernel @ranks {{.*}} on seat
wave.kernel @ranks for "gfx942" <threads = 64, waves = 1> on seat
    [#wave.argument<pointer of "F">, #wave.argument<pointer of "N">, #wave.argument<world>,
     #wave.argument<duties>, #wave.argument<stride of "F" dim 1>, #wave.argument<point>] {
^bb0(%f: !wave.pointer<i64, written>, %n: !wave.pointer<ui4, written>, %world: !wave.world,
     %offset: ui64, %x: i64, %point: ui32):
  %live = tile.constant true
  wave.meet %world[%offset, %offset] %point, %point opens %point
  %peer = wave.on_rank %f, %point in %world : !wave.pointer<i64, written>
  %next = wave.advance %peer, %offset : !wave.pointer<i64, written>
  %pair = wave.load %next[%offset] if %live : !wave.pointer<i64, written> -> vector<2xi64>
  wave.store %pair, %f[%offset] if %live : vector<2xi64>, !wave.pointer<i64, written>
  %nibble = wave.load %n[%offset] if %live : !wave.pointer<ui4, written> -> ui4
  wave.store_nibble %nibble, %n[%offset] at %point if %live : ui4, !wave.pointer<ui4, written>
  // CHECK: wave.fence release system
  wave.fence release system
  // CHECK: wave.atomic cas device
  %old = wave.atomic cas device %f[%offset] if %live with(%x, %x)
      : !wave.pointer<i64, written>, (i64, i64) -> i64
  wave.atomic wait system %f[%offset] if %live with(%x) in %world
      : !wave.pointer<i64, written>, (i64) -> ()
  wave.log %f(%x, %old) of 1024 {fails} : !wave.pointer<i64, written>
}
