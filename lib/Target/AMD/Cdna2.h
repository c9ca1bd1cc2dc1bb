// What CDNA2 does in place of the sections that CDNA's chips share.

//: nanoseconds back_off
// The steady clock runs at 25 MHz.
HK_DEVICE u64 nanoseconds() { return __builtin_amdgcn_s_memrealtime() * 40; }
HK_DEVICE void back_off() { __builtin_amdgcn_s_sleep(2); }

//: chiplet_id
HK_DEVICE u32 chiplet_id() { return 0; }
