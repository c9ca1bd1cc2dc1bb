// What RDNA does in place of CDNA's sections.

//: LANES
constexpr u32 LANES = 32;

//: shuffle_xor
template <int Mask>
HK_DEVICE auto shuffle_xor(auto value) {
  return by_words(value, [](u32 word) -> u32 {
    constexpr int row_xmask = 0x160;
    if constexpr (Mask < 16)
      return __builtin_amdgcn_update_dpp(0u, word, row_xmask | Mask, 15, 15, true);
    else if constexpr (Mask == 16)
      return __builtin_amdgcn_permlanex16(word, word, 0x76543210, 0xFEDCBA98, true, false);
    else
      return __builtin_amdgcn_ds_swizzle(word, Mask << 10 | 31);
  });
}

//: in_any_lane
HK_DEVICE bool in_any_lane(bool condition) { return __builtin_amdgcn_ballot_w32(condition) != 0; }

//: count_lanes
HK_DEVICE u32 count_lanes(bool condition) {
  return __builtin_popcount(__builtin_amdgcn_ballot_w32(condition));
}

//: Buffer buffer_of
// An offset of 2^31 or more is outside any buffer: it loads zero and stores nothing.
using Buffer = __amdgpu_buffer_rsrc_t;
HK_DEVICE Buffer buffer_of(const void *base, bool live) {
  return __builtin_amdgcn_make_buffer_rsrc((void *)base, 0, live ? 1u << 31 : 0, 0x31027000);
}

//: nanoseconds back_off
// The steady clock runs at 100 MHz.
HK_DEVICE u64 nanoseconds() { return __builtin_readsteadycounter() * 10; }
HK_DEVICE void back_off() { __builtin_amdgcn_s_sleep(2); }

//: chiplet_id
HK_DEVICE u32 chiplet_id() { return 0; }
