// RDNA has new names for many instructions that do what CDNA's do.

#include "Isa/Opcodes.h"

#include <span>

namespace hkc::sim {
namespace {

using Text = std::string_view;
using Renaming = std::pair<Text, Text>;

/// In each list, the first part of a name that is found is replaced.
constexpr Renaming memory[] = {{"load_d16_hi_b16", "load_short_d16_hi"},
                               {"load_d16_hi_u8", "load_ubyte_d16_hi"},
                               {"load_d16_hi_i8", "load_sbyte_d16_hi"},
                               {"load_d16_b16", "load_short_d16"},
                               {"load_d16_u8", "load_ubyte_d16"},
                               {"load_d16_i8", "load_sbyte_d16"},
                               {"store_d16_hi_b16", "store_short_d16_hi"},
                               {"store_d16_hi_b8", "store_byte_d16_hi"},
                               {"_num_", "_"},
                               {"_u8", "_ubyte"},
                               {"_i8", "_sbyte"},
                               {"_b8", "_byte"},
                               {"_u16", "_ushort"},
                               {"_i16", "_sshort"},
                               {"_b16", "_short"},
                               {"_b32", "_dword"},
                               {"_b64", "_dwordx2"},
                               {"_b96", "_dwordx3"},
                               {"_b128", "_dwordx4"},
                               {"_b256", "_dwordx8"},
                               {"_b512", "_dwordx16"}};
constexpr Renaming atomics[] = {
    {"min_i32", "smin"},    {"max_i32", "smax"},    {"min_u32", "umin"},    {"max_u32", "umax"},
    {"min_i64", "smin_x2"}, {"max_i64", "smax_x2"}, {"min_u64", "umin_x2"}, {"max_u64", "umax_x2"},
    {"_num_", "_"},         {"_u32", ""},           {"_b32", ""},           {"_u64", "_x2"},
    {"_b64", "_x2"}};
constexpr Renaming lds[] = {{"load_2addr_stride64", "read2st64"},
                            {"store_2addr_stride64", "write2st64"},
                            {"storexchg_2addr_stride64", "wrxchg2st64"},
                            {"load_2addr", "read2"},
                            {"store_2addr", "write2"},
                            {"storexchg_2addr", "wrxchg2"},
                            {"storexchg", "wrxchg"},
                            {"cmpstore", "cmpst"},
                            {"load", "read"},
                            {"store", "write"},
                            {"_num_", "_"}};
constexpr Renaming scalar[] = {{"_not0_", "n1_"},
                               {"_not1_", "n2_"},
                               {"add_co_ci", "addc"},
                               {"sub_co_ci", "subb"},
                               {"_co_", "_"},
                               {"cls_i32", "flbit_i32"},
                               {"clz_i32_u", "flbit_i32_b"},
                               {"ctz_", "ff1_"}};
constexpr Renaming vector[] = {{"add_co_ci", "addc_co"},
                               {"sub_co_ci", "subb_co"},
                               {"subrev_co_ci", "subbrev_co"},
                               {"mad_co_", "mad_"},
                               {"_nc_", "_"},
                               {"cls_i32", "ffbh_i32"},
                               {"clz_i32_u32", "ffbh_u32"},
                               {"ctz_i32_b32", "ffbl_b32"},
                               {"cvt_floor", "cvt_flr"},
                               {"cvt_nearest", "cvt_rpi"},
                               {"pk_norm", "pknorm"},
                               {"pk_rtz", "pkrtz"},
                               {"dot2acc", "dot2c"},
                               {"mul_dx9_zero", "mul_legacy"},
                               {"_t_f", "_tru_f"}};

} // namespace

std::string getCdnaName(Text mnemonic) {
  auto has = [&](Text part) { return mnemonic.find(part) != Text::npos; };
  using List = std::span<const Renaming>;
  List list = mnemonic.starts_with("v_")      ? List(vector)
              : mnemonic.starts_with("ds_")   ? List(lds)
              : has("_atomic_")               ? List(atomics)
              : has("_load") || has("_store") ? List(memory)
                                              : List(scalar);
  std::string name(mnemonic);
  for (auto [from, to] : list)
    if (has(from))
      return name.replace(name.find(from), from.size(), to);
  return name;
}

} // namespace hkc::sim
