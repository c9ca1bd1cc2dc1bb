// RUN: hkc-opt %s --split-input-file --verify-diagnostics

// expected-error @+1 {{a variable holds 0 to}}
!v = !wave.variable<-1, f32>

// -----

// expected-error @+1 {{a variable holds 0 to}}
!v = !wave.variable<2, vector<2x2xf32>>

// -----

// expected-error @+1 {{a pointer leads to scalars}}
!p = !wave.pointer<i7, read>

// -----

// expected-error @+1 {{lists each of 2 to 5 dimensions once}}
!m = !wave.tensor_map<dims [1, 1], box [8, 8], swizzle 0>

// -----

// expected-error @+1 {{a box has a side of 1 to 256}}
!m = !wave.tensor_map<dims [1, 0], box [8, 512], swizzle 0>

// -----

// expected-error @+1 {{a swizzle has 0, 32, 64 or 128 bytes}}
!m = !wave.tensor_map<dims [1, 0], box [8, 8], swizzle 16>

// -----

// expected-error @+1 {{'stride' names a parameter}}
#a = #wave.argument<stride dim 1>

// -----

// expected-error @+1 {{'duties' has no dim 2}}
#a = #wave.argument<duties dim 2>

// -----

// expected-error @+1 {{a workgroup has 1 to 1024 threads}}
#w = #wave.workgroup<threads = 2048, waves = 32>

// -----

// expected-error @+1 {{the shared bytes or the occupancy are out of range}}
#w = #wave.workgroup<threads = 64, waves = 1, shared_bytes = -1>

// -----

// expected-error @+1 {{must say what is passed for each argument}}
wave.kernel @k for "gfx950" <threads = 64, waves = 1> [] {
^bb0(%n: ui32):
}

// -----

// expected-error @+1 {{cannot take 'workgroups' as argument 0, of type 'i64'}}
wave.kernel @k for "gfx950" <threads = 64, waves = 1> [#wave.argument<workgroups>] {
^bb0(%n: i64):
}

// -----

// expected-error @+1 {{must end its arguments with a point}}
wave.kernel @k for "gfx950" <threads = 64, waves = 1> on wave [] {
^bb0:
}

// -----

wave.kernel @k for "gfx950" <threads = 64, waves = 1> [] {
  // expected-error @+1 {{cannot stand in a wave.kernel}}
  block.barrier
}

// -----

wave.kernel @k for "gfx950" <threads = 64, waves = 1> [] {
  %x = tile.constant 1.0 : f32
  %live = tile.constant true
  // expected-error @+1 {{must keep what changes in variables}}
  %y = scf.if %live -> f32 {
    scf.yield %x : f32
  } else {
    scf.yield %x : f32
  }
}

// -----

wave.kernel @k for "gfx950" <threads = 64, waves = 1> [] {
  // expected-error @+1 {{must work on scalars}}
  %y = tile.extern "f"() : () -> i7
}

// -----

wave.kernel @k for "gfx950" <threads = 64, waves = 1> [] {
  // expected-error @+1 {{must count in one ui32}}
  wave.unroll 4 {
  ^bb0(%n: i64):
  }
}

// -----

wave.kernel @k for "gfx950" <threads = 64, waves = 1> [] {
  // expected-error @+1 {{attribute 'count' failed to satisfy constraint}}
  wave.unroll 0 {
  ^bb0(%n: ui32):
  }
}

// -----

wave.kernel @k for "gfx950" <threads = 64, waves = 1> [] {
  %i = wave.id lane
  %v = wave.variable : !wave.variable<4, f32>
  // expected-error @+1 {{cannot have 2 indices}}
  %y = wave.get %v[%i, %i] : !wave.variable<4, f32> -> f32
}

// -----

wave.kernel @k for "gfx950" <threads = 64, waves = 1> [] {
  %i = wave.id lane
  %v = wave.variable : !wave.variable<4, f32>
  // expected-error @+1 {{finds 'f32' there, not 'ui32'}}
  wave.set %i, %v[%i] : ui32, !wave.variable<4, f32>
}

// -----

wave.kernel @k for "gfx950" <threads = 64, waves = 1> [] {
  %i = wave.id lane
  %x = tile.constant 1.0 : f32
  %v = wave.variable : !wave.variable<4, f32>
  // expected-error @+1 {{needs whole registers}}
  wave.set_part %x, %v[%i] at %i : f32, !wave.variable<4, f32>
}

// -----

wave.kernel @k for "gfx950" <threads = 64, waves = 1> [] {
  %v = wave.variable : !wave.variable<0, f32>
  // expected-error @+1 {{must be an array of registers}}
  wave.pin values %v : !wave.variable<0, f32>
}

// -----

wave.kernel @k for "gfx950" <threads = 64, waves = 1> [] {
  %x = tile.constant 1.0 : f32
  // expected-error @+1 {{'fused' is not defined on these types}}
  %y = wave.math fused %x, %x : (f32, f32) -> f32
}

// -----

wave.kernel @k for "gfx950" <threads = 64, waves = 1> [] {
  %x = tile.constant 1.0 : f32
  // expected-error @+1 {{'divide' is not defined on these types}}
  %y = wave.math divide %x, %x : (f32, f32) -> f32
}

// -----

wave.kernel @k for "gfx950" <threads = 64, waves = 1> [] {
  %x = tile.constant 1.0 : f32
  // expected-error @+1 {{can be uniform only where it divides}}
  %y = wave.math quiet %x {uniform} : (f32) -> f32
}

// -----

wave.kernel @k for "gfx950" <threads = 64, waves = 1> [] {
  %x = tile.constant 1.0 : f32
  // expected-error @+1 {{'convert_pair' is not defined on these types}}
  %y = wave.repack convert_pair %x, %x : (f32, f32) -> vector<2xf32>
}

// -----

wave.kernel @k for "gfx950" <threads = 64, waves = 1> [] {
  %x = tile.constant 1.0 : f32
  // expected-error @+1 {{'afresh' is not defined on these types}}
  %y = wave.disguise afresh %x : (f32) -> f32
}

// -----

wave.kernel @k for "gfx950" <threads = 64, waves = 1> [] {
  %x = tile.constant 1.0 : f32
  // expected-error @+1 {{attribute 'mask' failed to satisfy constraint}}
  %y = wave.shuffle_xor %x, 64 : f32
}

// -----

wave.kernel @k for "gfx950" <threads = 64, waves = 1> [#wave.argument<pointer of "A">] {
^bb0(%a: !wave.pointer<f32, written>):
  %live = tile.constant true
  %offset = tile.constant 0 : ui64
  // expected-error @+1 {{cannot move 'f16' through}}
  %y = wave.load %a[%offset] if %live : !wave.pointer<f32, written> -> f16
}

// -----

wave.kernel @k for "gfx950" <threads = 64, waves = 1> [#wave.argument<pointer of "A">] {
^bb0(%a: !wave.pointer<f32, written>):
  %live = tile.constant true
  %offset = tile.constant 0 : ui64
  // expected-error @+1 {{moves 1, 2, 4, 8 or 16 bytes}}
  %y = wave.load %a[%offset] if %live : !wave.pointer<f32, written> -> vector<8xf32>
}

// -----

wave.kernel @k for "gfx950" <threads = 64, waves = 1> [#wave.argument<pointer of "A">] {
^bb0(%a: !wave.pointer<f32, written>):
  %i = wave.id lane
  %live = tile.constant true
  %offset = tile.constant 0 : ui64
  // expected-error @+1 {{cannot move 'ui32' through}}
  wave.store %i, %a[%offset] if %live : ui32, !wave.pointer<f32, written>
}

// -----

wave.kernel @k for "gfx950" <threads = 64, waves = 1> [#wave.argument<pointer of "A">] {
^bb0(%a: !wave.pointer<f32, constant>):
  %x = tile.constant 1.0 : f32
  %live = tile.constant true
  %offset = tile.constant 0 : ui64
  // expected-error @+1 {{must be a pointer to a written tensor}}
  wave.store %x, %a[%offset] if %live : f32, !wave.pointer<f32, constant>
}

// -----

wave.kernel @k for "gfx950" <threads = 64, waves = 1> [#wave.argument<pointer of "A">] {
^bb0(%a: !wave.pointer<f32, written>):
  %i = wave.id lane
  %x = tile.constant 1.0 : f32
  %live = tile.constant true
  %offset = tile.constant 0 : ui64
  // expected-error @+1 {{needs a 4-bit element}}
  wave.store_nibble %x, %a[%offset] at %i if %live : f32, !wave.pointer<f32, written>
}

// -----

wave.kernel @k for "gfx950" <threads = 64, waves = 1> [#wave.argument<pointer of "A">] {
^bb0(%a: !wave.pointer<f32, written>):
  %x = tile.constant 1.0 : f32
  %live = tile.constant true
  %offset = tile.constant 0 : ui64
  // expected-error @+1 {{needs 2 values of 'f32'}}
  wave.atomic cas device %a[%offset] if %live with(%x) : !wave.pointer<f32, written>, (f32) -> ()
}

// -----

wave.kernel @k for "gfx950" <threads = 64, waves = 1> [#wave.argument<pointer of "A">] {
^bb0(%a: !wave.pointer<f32, written>):
  %x = tile.constant 1.0 : f32
  %live = tile.constant true
  %offset = tile.constant 0 : ui64
  // expected-error @+1 {{can only add to a flag}}
  wave.atomic max device %a[%offset] if %live with(%x) {flag}
      : !wave.pointer<f32, written>, (f32) -> ()
}

// -----

wave.kernel @k for "gfx950" <threads = 64, waves = 1> [#wave.argument<pointer of "A">] {
^bb0(%a: !wave.pointer<f32, written>):
  %x = tile.constant 1.0 : f32
  %live = tile.constant true
  %offset = tile.constant 0 : ui64
  // expected-error @+1 {{takes the world for flags and waits}}
  wave.atomic wait device %a[%offset] if %live with(%x) : !wave.pointer<f32, written>, (f32) -> ()
}

// -----

wave.kernel @k for "gfx950" <threads = 64, waves = 1> [#wave.argument<pointer of "A">] {
^bb0(%a: !wave.pointer<f32, written>):
  // expected-error @+1 {{needs a log of i64}}
  wave.log %a() of 16 : !wave.pointer<f32, written>
}

// -----

wave.kernel @k for "gfx950" <threads = 64, waves = 1> [#wave.argument<pointer of "A">] {
^bb0(%a: !wave.pointer<f32, written>):
  %i = wave.id lane
  %live = tile.constant true
  %buffer = wave.buffer_of %a if %live : !wave.pointer<f32, written>
  // expected-error @+1 {{moves 1, 2, 4, 8 or 16 bytes}}
  %y = wave.buffer_load %buffer[%i + %i] : vector<3xf32>
}

// -----

wave.kernel @k for "gfx950" <threads = 64, waves = 1> [#wave.argument<pointer of "A">] {
^bb0(%a: !wave.pointer<f32, written>):
  %i = wave.id lane
  %live = tile.constant true
  %buffer = wave.buffer_of %a if %live : !wave.pointer<f32, written>
  %v = wave.variable : !wave.variable<0, vector<8xf32>>
  %y = wave.get %v[] : !wave.variable<0, vector<8xf32>> -> vector<8xf32>
  // expected-error @+1 {{moves 1, 2, 4, 8 or 16 bytes}}
  wave.buffer_store %y, %buffer[%i] : vector<8xf32>
}

// -----

wave.kernel @k for "gfx950" <threads = 64, waves = 1> [] {
  %i = wave.id lane
  // expected-error @+1 {{moves 1, 2, 4, 8 or 16 bytes}}
  %y = wave.shared_read plain %i : vector<8xf32>
}

// -----

wave.kernel @k for "gfx950" <threads = 64, waves = 1> [] {
  %i = wave.id lane
  %x = tile.constant 1.0 : f32
  // expected-error @+1 {{exchanges only vectors of 8 or 16 bytes}}
  wave.shared_write matrices %x, %i : f32
}

// -----

wave.kernel @k for "gfx950" <threads = 64, waves = 1> [#wave.argument<tensor_map of "A">] {
^bb0(%map: !wave.tensor_map<dims [1, 0], box [8, 8], swizzle 0>):
  %i = wave.id lane
  // expected-error @+1 {{needs a coordinate for each dimension}}
  wave.tma_load %map[%i] to %i signals %i : !wave.tensor_map<dims [1, 0], box [8, 8], swizzle 0>
}

// -----

wave.kernel @k for "gfx950" <threads = 64, waves = 1> [#wave.argument<tensor_map of "A">] {
^bb0(%map: !wave.tensor_map<dims [1, 0], box [8, 8], swizzle 0>):
  %i = wave.id lane
  // expected-error @+1 {{needs a coordinate for each dimension}}
  wave.tma_store %i to %map[] : !wave.tensor_map<dims [1, 0], box [8, 8], swizzle 0>
}

// -----

wave.kernel @k for "gfx950" <threads = 64, waves = 1> [] {
  %i = wave.id lane
  %x = tile.constant 1.0 : f32
  %v = wave.variable : !wave.variable<4, f32>
  // expected-error @+1 {{accumulates in a vector}}
  wave.mma "a" %v[%i] += %x, %x : !wave.variable<4, f32>, ui32, f32, f32
}

// -----

wave.kernel @k for "gfx950" <threads = 64, waves = 1> [] {
  %i = wave.id lane
  %x = tile.constant 1.0 : f32
  %v = wave.variable : !wave.variable<1, vector<4xf32>>
  // expected-error @+1 {{takes a scale for both operands}}
  wave.mma "a" %v[%i] += %x by %x, %x : !wave.variable<1, vector<4xf32>>, ui32, f32, f32, f32
}

// -----

wave.kernel @k for "gfx950" <threads = 64, waves = 1> [] {
  %i = wave.id lane
  %live = tile.constant true
  %offset = tile.constant 0 : ui64
  %v = wave.variable : !wave.variable<4, f32>
  // expected-error @+1 {{half as many scalars to accumulate in}}
  wave.async_mma "a" width 16 %v[%i] += %offset, %offset if %live
      : !wave.variable<4, f32>, ui32, ui64, ui64, i1
}

// -----

wave.kernel @k for "gfx950" <threads = 64, waves = 1> [] {
  %i = wave.id lane
  %x = tile.constant 1.0 : f32
  %live = tile.constant true
  %offset = tile.constant 0 : ui64
  %v = wave.variable : !wave.variable<4, f32>
  // expected-error @+1 {{takes its outer operand from shared memory}}
  wave.async_mma "a" width 8 %v[%i] += %x, %offset if %live
      : !wave.variable<4, f32>, ui32, f32, ui64, i1
}

// -----

wave.kernel @k for "gfx950" <threads = 64, waves = 1> [] {
  %i = wave.id lane
  %live = tile.constant true
  %offset = tile.constant 0 : ui64
  %v = wave.variable : !wave.variable<4, f32>
  // expected-error @+1 {{takes both the places and their lanes}}
  wave.async_mma "a" width 8 %v[%i] += %offset, %offset if %live at %i
      : !wave.variable<4, f32>, ui32, ui64, ui64, i1, ui32
}

// -----

wave.kernel @k for "gfx950" <threads = 64, waves = 1> [] {
  %i = wave.id lane
  // expected-error @+1 {{needs rows of 32, 64 or 128 bytes}}
  %y = wave.matrix_descriptor %i row 48 slab 0
}

// -----

wave.kernel @k for "gfx950" <threads = 64, waves = 1> [] {
  // expected-error @+1 {{attribute 'pending' failed to satisfy constraint}}
  wave.wait copies pending 64
}

// -----

wave.kernel @k for "gfx950" <threads = 64, waves = 1> [] {
  // expected-error @+1 {{attribute 'pending' failed to satisfy constraint}}
  wave.await 0 pending -1
}

// -----

wave.kernel @k for "sm_90a" <threads = 32, waves = 1> [] {
  %x = tile.constant 1.0 : f32
  // expected-error @+1 {{'upper_word' is not defined on these types}}
  %y = wave.math upper_word %x, %x : (f32, f32) -> f32
}

// -----

wave.kernel @k for "gfx950" <threads = 64, waves = 1> [#wave.argument<pointer of "A">] {
^bb0(%a: !wave.pointer<f32, written>):
  %x = tile.constant 1.0 : f32
  %live = tile.constant true
  %offset = tile.constant 0 : ui64
  // expected-error @+1 {{adds two or four of f32}}
  wave.add_vector %x, %a[%offset] if %live : f32, !wave.pointer<f32, written>
}
