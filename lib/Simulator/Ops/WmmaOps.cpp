// RDNA's 16 x 16 x 16 matrix instructions. A lane holds a row of A and a column of B: all of it on
// RDNA3, where the wave's halves must agree, and half of it on RDNA4.

#include "Device/Lanewise.h"
#include "Device/Launch.h"

#include <algorithm>

namespace hkc::sim {
namespace {

constexpr unsigned side = 16;
/// Parameters 0 and 1 are A's and B's Format, or this.
constexpr uint8_t bytes = 16;

using Matrix = float[side][side];

/// Element [k][row or column]. Both operands take k in the same order, so any order serves.
bool unpack(Wave &wave, const Instruction &in, unsigned source, Matrix &out) {
  uint8_t type = in.opcode->parameters[source];
  unsigned width = type == bytes ? 8 : getWidth(Format(type));
  unsigned perLane = in.src[source].count * 32 / width;
  const Row *rows = &wave.row(in.src[source].reg);
  if (perLane == side && wave.launch.isStrict)
    for (const Row &row : std::span(rows, in.src[source].count))
      if (!std::equal(row.lanes, row.lanes + side, row.lanes + side)) {
        wave.fail(Fault::IllegalInstruction,
                  "lanes 16 to 31 must hold the same operands as lanes 0 to 15");
        return false;
      }
  bool isSigned = in.negateLow >> source & 1;
  for (unsigned k = 0; k < side; ++k) {
    unsigned bit = k % perLane * width;
    const uint32_t *words = rows[bit / 32].lanes + size_t(k / perLane) * side;
    auto fill = [&](auto convert) {
      for (unsigned i = 0; i < side; ++i)
        out[k][i] = convert(words[i] >> bit % 32);
    };
    if (type == uint8_t(Format::BF16))
      fill(fromBf16);
    else if (type == uint8_t(Format::F16))
      fill(fromF16);
    else if (type == bytes)
      fill([&](uint32_t code) { return isSigned ? float(int8_t(code)) : float(code & 255); });
    else
      fill([values = getValues(Format(type))](uint32_t code) { return values[code & 255]; });
  }
  return true;
}

HKC_SIM_MULTIVERSION void multiply(const Matrix &a, const Matrix &b, Matrix &__restrict sums) {
  for (unsigned i = 0; i < side; ++i)
    for (unsigned k = 0; k < side; ++k)
      for (unsigned j = 0; j < side; ++j)
        sums[i][j] += a[k][i] * b[k][j];
}

void execute(Wave &wave, const Instruction &in) {
  Matrix a, b, sums = {};
  if (!unpack(wave, in, 0, a) || !unpack(wave, in, 1, b))
    return;
  multiply(a, b, sums);
  constexpr unsigned perLane = side / 2;
  Row spare, result[perLane];
  for (unsigned e = 0; e < perLane; ++e) {
    result[e] = wave.read(in, 2, spare, in.src[2].kind == Operand::Vector ? e : 0);
    for (unsigned half = 0; half < 2; ++half) {
      const float *row = sums[isRdna4(wave.architecture) ? perLane * half + e : 2 * e + half];
      uint32_t *out = result[e].lanes + size_t(side) * half;
      for (unsigned j = 0; j < side; ++j) {
        int64_t whole = int32_t(out[j]) + int64_t(row[j]);
        out[j] = in.opcode->parameters[0] != bytes
                     ? std::bit_cast<uint32_t>(std::bit_cast<float>(out[j]) + row[j])
                 : in.clamp ? saturate<int32_t>(whole)
                            : whole;
      }
    }
  }
  std::copy_n(result, perLane, &wave.row(in.dst.reg));
}

bool bind(Instruction &in, std::span<const Operand> operands, Architecture architecture) {
  uint8_t type = in.opcode->parameters[0];
  in.dst = operands[0];
  for (const Operand &operand : operands.subspan(1))
    in.src[in.numSources++] = operand;
  bool isNarrow = type == bytes || getWidth(Format(type)) == 8;
  in.passes = !isRdna4(architecture) ? 8 : isNarrow ? 2 : 4;
  in.flops = 2 * side * side * side;
  return in.src[0].kind == Operand::Vector && in.src[1].kind == Operand::Vector &&
         (type == bytes || !(in.negateLow | in.negateHigh));
}

} // namespace

void addWmmaOpcodes(OpcodeTable &table) {
  auto add = [&](const char *types, auto a, auto b) {
    Opcode &opcode =
        table.add(formatText("v_wmma_%s_16x16x16_%s", uint8_t(a) == bytes ? "i32" : "f32", types),
                  execute, Unit::Matrix);
    opcode.bind = bind;
    opcode.parameters[0] = uint8_t(a);
    opcode.parameters[1] = uint8_t(b);
  };
  add("f16", Format::F16, Format::F16);
  add("bf16", Format::BF16, Format::BF16);
  add("iu8", bytes, bytes);
  add("fp8_fp8", Format::Fp8, Format::Fp8);
  add("fp8_bf8", Format::Fp8, Format::Bf8);
  add("bf8_fp8", Format::Bf8, Format::Fp8);
  add("bf8_bf8", Format::Bf8, Format::Bf8);
}

} // namespace hkc::sim
