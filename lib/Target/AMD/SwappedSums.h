// For chips whose own atomic addition of floats does nothing in fine-grained memory.

//: buffer_add
extern "C" __attribute__((device)) u32
buffer_compare_swap(u32 value, u32 expected, Buffer to, u32 lane, u32 start,
                    i32 flags) __asm("llvm.amdgcn.raw.ptr.buffer.atomic.cmpswap.i32");
HK_DEVICE void buffer_add(Buffer to, u32 lane, u32 start, f32 value) {
  u32 seen = __builtin_amdgcn_raw_buffer_load_b32(to, lane, start, 1), expected;
  do {
    expected = seen;
    const f32 sum = __builtin_bit_cast(f32, expected) + value;
    seen = buffer_compare_swap(__builtin_bit_cast(u32, sum), expected, to, lane, start, 0);
  } while (seen != expected);
}
