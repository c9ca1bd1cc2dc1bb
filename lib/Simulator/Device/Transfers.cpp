// The arithmetic of the atomic operations.

#include "Device/Transfers.h"

namespace hkc::sim {

template <typename Bits, typename Float>
static Bits apply(Atomic operation, Bits old, Bits data, Bits second) {
  using Signed = std::make_signed_t<Bits>;
  auto x = std::bit_cast<Float>(old), y = std::bit_cast<Float>(data);
  switch (operation) {
  case Atomic::None:
  case Atomic::Swap:
    return data;
  case Atomic::CompareSwap:
    return old == second ? data : old;
  case Atomic::CompareSwapFloat:
    return x == std::bit_cast<Float>(second) ? data : old;
  case Atomic::Add:
    return old + data;
  case Atomic::Subtract:
    return old - data;
  case Atomic::ReverseSubtract:
    return data - old;
  case Atomic::Increment:
    return old >= data ? 0 : old + 1;
  case Atomic::Decrement:
    return old == 0 || old > data ? data : old - 1;
  case Atomic::SignedMin:
    return std::min(Signed(old), Signed(data));
  case Atomic::SignedMax:
    return std::max(Signed(old), Signed(data));
  case Atomic::Min:
    return std::min(old, data);
  case Atomic::Max:
    return std::max(old, data);
  case Atomic::And:
    return old & data;
  case Atomic::Or:
    return old | data;
  case Atomic::Xor:
    return old ^ data;
  case Atomic::MaskOr:
    return (old & ~data) | second;
  case Atomic::FloatAdd:
    return std::bit_cast<Bits>(x + y);
  case Atomic::FloatMin:
    return std::bit_cast<Bits>(minimumNumber(x, y));
  case Atomic::FloatMax:
    return std::bit_cast<Bits>(maximumNumber(x, y));
  case Atomic::AddF16Pair:
    return toF16(fromF16(old) + fromF16(data)) | toF16(fromF16(old >> 16) + fromF16(data >> 16))
                                                     << 16;
  case Atomic::AddBf16Pair:
    return toBf16(fromBf16(old) + fromBf16(data)) |
           toBf16(fromBf16(old >> 16) + fromBf16(data >> 16)) << 16;
  }
  return old;
}

uint64_t applyAtomic(Atomic operation, unsigned bytes, uint64_t old, uint64_t data,
                     uint64_t second) {
  return bytes == 8 ? apply<uint64_t, double>(operation, old, data, second)
                    : apply<uint32_t, float>(operation, old, data, second);
}

} // namespace hkc::sim
