// Vector comparisons. Parameter 0 is the set of relations for which the result is true.

#include "Device/Lanewise.h"

namespace hkc::sim {
namespace {

enum Relation : uint8_t { Less = 1, Equal = 2, Greater = 4, Unordered = 8 };

void finish(Wave &wave, const Instruction &in, const Row &flags) {
  if (in.unit == Unit::Scalar)
    return wave.setScc(flags[0]);
  uint64_t mask = toMask(flags) & wave.exec();
  wave.writeScalar(in.dst, mask);
  if (in.is(WritesExec))
    wave.setPair(reg::exec, mask);
}

template <typename T>
void compare(Wave &wave, const Instruction &in) {
  Source<T> a(wave, in, 0), b(wave, in, 1);
  unsigned accepted = in.opcode->parameters[0];
  Row flags;
  for (unsigned lane = 0; lane < waveSize; ++lane) {
    T x = a[lane], y = b[lane];
    flags[lane] = (accepted & (x < y ? Less : x == y ? Equal : x > y ? Greater : Unordered)) != 0;
  }
  finish(wave, in, flags);
}

/// Mask bits, from 0: signalling NaN, quiet NaN, then from negative to positive infinity.
template <typename Bits, unsigned MantissaBits>
void classify(Wave &wave, const Instruction &in) {
  Source<Bits> a(wave, in, 0);
  Source<uint32_t> accepted(wave, in, 1);
  constexpr unsigned signBit = 8 * sizeof(Bits) - 1;
  constexpr uint64_t infinity = lowBits(signBit) & ~lowBits(MantissaBits);
  Row flags;
  for (unsigned lane = 0; lane < waveSize; ++lane) {
    uint64_t magnitude = a[lane] & lowBits(signBit);
    unsigned rank = (magnitude > 0) + (magnitude > lowBits(MantissaBits)) + (magnitude == infinity);
    unsigned bit = magnitude > infinity ? magnitude >> (MantissaBits - 1) & 1
                   : a[lane] >> signBit ? 5 - rank
                                        : 6 + rank;
    flags[lane] = accepted[lane] >> bit;
  }
  finish(wave, in, flags);
}

void add(OpcodeTable &table, const std::string &name, Handler execute, Type first, Type second,
         unsigned relations = 0) {
  table.addVector("v_cmp_" + name, execute, Compares, Type::B64, {first, second}).parameters[0] =
      relations;
  table.addVector("v_cmpx_" + name, execute, Compares | WritesExec, Type::B64, {first, second})
      .parameters[0] = relations;
}

/// The conditions are listed so that each one's position is its set of relations.
template <typename T>
void addFamily(OpcodeTable &table, const char *type, std::span<const char *const> conditions) {
  for (unsigned relations = 0; relations < conditions.size(); ++relations)
    add(table, formatText("%s_%s", conditions[relations], type), compare<T>, typeOf<T>, typeOf<T>,
        relations);
}

} // namespace

void addCompareOpcodes(OpcodeTable &table) {
  static constexpr const char *integer[] = {"f", "lt", "eq", "le", "gt", "ne", "ge", "t"};
  static constexpr const char *real[] = {"f", "lt",  "eq",  "le",  "gt",  "lg",  "ge",  "o",
                                         "u", "nge", "nlg", "ngt", "nle", "neq", "nlt", "tru"};
  addFamily<int16_t>(table, "i16", integer);
  addFamily<uint16_t>(table, "u16", integer);
  addFamily<int32_t>(table, "i32", integer);
  addFamily<uint32_t>(table, "u32", integer);
  addFamily<int64_t>(table, "i64", integer);
  addFamily<uint64_t>(table, "u64", integer);
  addFamily<Half>(table, "f16", real);
  addFamily<float>(table, "f32", real);
  addFamily<double>(table, "f64", real);
  add(table, "class_f16", classify<uint16_t, 10>, Type::F16, Type::B32);
  add(table, "class_f32", classify<uint32_t, 23>, Type::B32, Type::B32);
  add(table, "class_f64", classify<uint64_t, 52>, Type::F64, Type::B32);
}

} // namespace hkc::sim
