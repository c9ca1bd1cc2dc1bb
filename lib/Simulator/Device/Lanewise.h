// Makes a vector instruction out of a function of one lane's values. The function's signature
// gives the operands' types:
//
//   addLanewise(table, "v_ldexp_f32", [](float a, int32_t b) { return std::ldexp(a, b); });

#ifndef HKC_SIMULATOR_DEVICE_LANEWISE_H
#define HKC_SIMULATOR_DEVICE_LANEWISE_H

#include "Device/Wave.h"
#include "Isa/Formats.h"
#include "Isa/Opcodes.h"

#include <type_traits>
#include <utility>

namespace hkc::sim {

template <typename T>
constexpr Type typeOf = std::is_same_v<T, Half>      ? Type::F16
                        : std::is_same_v<T, float>   ? Type::F32
                        : std::is_same_v<T, double>  ? Type::F64
                        : std::is_same_v<T, int64_t> ? Type::I64
                        : sizeof(T) == 8             ? Type::B64
                        : sizeof(T) == 2             ? Type::B16
                                                     : Type::B32;

/// A source operand, read as values of type T.
template <typename T>
class Source {
public:
  Source(const Wave &wave, const Instruction &in, unsigned index)
      : low(wave.read(in, index, spare[0])),
        high(sizeof(T) == 8 ? wave.read(in, index, spare[sizeof(T) / 8], 1) : low) {}
  Source(const Source &) = delete;

  T operator[](unsigned lane) const {
    if constexpr (std::is_same_v<T, Half>)
      return {fromF16(low[lane])};
    else if constexpr (sizeof(T) == 8)
      return std::bit_cast<T>(low[lane] | uint64_t(high[lane]) << 32);
    else if constexpr (sizeof(T) == 4)
      return std::bit_cast<T>(low[lane]);
    else
      return T(low[lane]);
  }

private:
  Row spare[1 + sizeof(T) / 8];
  const Row &low, &high;
};

template <typename T>
void setLane(Row *rows, unsigned lane, T value) {
  if constexpr (std::is_same_v<T, Half>) {
    rows[0][lane] = toF16(value);
  } else if constexpr (sizeof(T) == 8) {
    rows[0][lane] = std::bit_cast<uint64_t>(value);
    rows[1][lane] = std::bit_cast<uint64_t>(value) >> 32;
  } else if constexpr (sizeof(T) == 4) {
    rows[0][lane] = std::bit_cast<uint32_t>(value);
  } else {
    rows[0][lane] = uint16_t(value);
  }
}

namespace detail {

template <typename Function, typename Result, typename... Sources>
void applyLanewise(Wave &wave, const Instruction &in, const Sources &...sources) {
  Row result[1 + sizeof(Result) / 8];
  for (unsigned lane = 0; lane < waveSize; ++lane)
    setLane<Result>(result, lane, Function()(sources[lane]...));
  wave.write(in, result);
}

template <typename Function, typename Result, typename... Arguments>
void executeLanewise(Wave &wave, const Instruction &in) {
  [&]<size_t... Index>(std::index_sequence<Index...>) {
    applyLanewise<Function, Result>(wave, in, Source<Arguments>(wave, in, Index)...);
  }(std::index_sequence_for<Arguments...>());
}

template <typename Function, typename Result, typename... Arguments>
Opcode &addLanewise(OpcodeTable &table, std::string_view mnemonic, uint32_t traits,
                    Result (Function::*)(Arguments...) const) {
  return table.addVector(mnemonic, executeLanewise<Function, Result, Arguments...>, traits,
                         typeOf<Result>, {typeOf<Arguments>...});
}

} // namespace detail

template <typename Function>
Opcode &addLanewise(OpcodeTable &table, std::string_view mnemonic, Function, uint32_t traits = 0) {
  return detail::addLanewise(table, mnemonic, traits, &Function::operator());
}

/// Gathers the low bit of each lane.
inline uint64_t toMask(const Row &flags) {
  uint64_t mask = 0;
  for (unsigned lane = 0; lane < waveSize; ++lane)
    mask |= uint64_t(flags[lane] & 1) << lane;
  return mask;
}

/// Rows of a * b + c with one rounding, on the host's FMA unit where it has one.
void fuseRows(const Row &a, const Row &b, const Row &c, Row &result);

} // namespace hkc::sim

#endif
