// MFMA and SMFMAC. Operands are unpacked to floats, which hold every narrower input and every sum
// of 8-bit integer products exactly.

#include "Device/Lanewise.h"

#include <algorithm>

namespace hkc::sim {
namespace {

enum Parameter : uint8_t { Side, Depth, Blocks, InputA, InputB, IsSparse };

/// Inputs beyond the values of Format.
enum Input : uint8_t { I8 = 16, Xf32, F64, Chosen };

constexpr uint8_t input(Format format) { return uint8_t(format); }

/// Element e of lane l is at [e][l].
struct alignas(32) Elements {
  float values[32][waveSize];
  float *at(unsigned element, unsigned lane) { return &values[element][lane]; }
};

constexpr unsigned maxDepth = 128, scaleBlock = 32;

struct Shape {
  unsigned side, depth, blocks;
  uint8_t a, b;

  Shape(const Instruction &in, Architecture architecture)
      : side(in.opcode->parameters[Side]), depth(in.opcode->parameters[Depth]),
        blocks(in.opcode->parameters[Blocks]), a(in.opcode->parameters[InputA]),
        b(in.opcode->parameters[InputB]) {
    if (a == Chosen) {
      a = in.cbsz;
      b = in.blgp;
    } else if (a < I8) {
      a = input(getNative(Format(a), architecture));
      b = input(getNative(Format(b), architecture));
    }
  }

  unsigned perLane() const { return depth * side * blocks / waveSize; }

  /// Where row i of a single-block result starts, counted in values.
  unsigned resultRow(unsigned i) const {
    unsigned groups = waveSize / side;
    return (i / 4 / groups * 4 + i % 4) * waveSize + i / 4 % groups * side;
  }
};

HKC_SIM_MULTIVERSION void unpackHalves(const Row *rows, unsigned count, bool isBf16,
                                       Elements &__restrict out) {
  for (unsigned e = 0; e < count; e += 2) {
    const Row &row = rows[e / 2];
    if (isBf16)
      for (unsigned lane = 0; lane < waveSize; ++lane) {
        out.values[e][lane] = fromBf16(row[lane]);
        out.values[e + 1][lane] = std::bit_cast<float>(row[lane] & 0xFFFF0000);
      }
    else
      for (unsigned lane = 0; lane < waveSize; ++lane) {
        out.values[e][lane] = fromF16(row[lane]);
        out.values[e + 1][lane] = fromF16(row[lane] >> 16);
      }
  }
}

void unpack(const Row *rows, unsigned count, uint8_t type, Elements &out) {
  if (type == input(Format::F16) || type == input(Format::BF16))
    return unpackHalves(rows, count, type == input(Format::BF16), out);
  for (unsigned e = 0; e < count; ++e) {
    if (type == input(Format::F32) || type == Xf32) {
      uint32_t kept = type == Xf32 ? ~uint32_t(lowBits(13)) : ~0u;
      for (unsigned lane = 0; lane < waveSize; ++lane)
        out.values[e][lane] = std::bit_cast<float>(rows[e][lane] & kept);
    } else if (type == I8) {
      for (unsigned lane = 0; lane < waveSize; ++lane)
        out.values[e][lane] = int8_t(rows[e / 4][lane] >> 8 * (e % 4));
    } else {
      unsigned width = getWidth(Format(type)), first = e * width;
      const float *values = getValues(Format(type));
      const Row &low = rows[first / 32], &high = rows[(first + width - 1) / 32];
      for (unsigned lane = 0; lane < waveSize; ++lane)
        out.values[e][lane] =
            values[(low[lane] | uint64_t(high[lane]) << 32) >> first % 32 & lowBits(width)];
    }
  }
}

/// Points `lines[k]` at the `side` values with that k. A split operand keeps the first half of each
/// lane's elements in the first half of K.
void findLines(Elements &elements, const Shape &shape, bool isSplit, const float **lines) {
  unsigned run = isSplit ? shape.perLane() / 2 : shape.perLane();
  for (unsigned first = 0; first < shape.perLane(); first += run)
    for (unsigned lane = 0; lane < waveSize; lane += shape.side)
      for (unsigned e = first; e < first + run; ++e)
        *lines++ = elements.at(e, lane);
}

/// sums += a x b, in blocks of 4 rows by 16 columns that stay in the host's registers.
HKC_SIM_MULTIVERSION void multiply(const float *const *a, const float *const *b, unsigned depth,
                                   const Shape &shape, float *sums) {
  using Vector = float __attribute__((vector_size(32), may_alias));
  for (unsigned i = 0; i < shape.side; i += 4)
    for (unsigned j = 0; j < shape.side; j += 16) {
      auto *out = reinterpret_cast<Vector *>(sums + shape.resultRow(i) + j);
      constexpr size_t stride = waveSize / 8;
      Vector left[4], right[4];
      for (unsigned r = 0; r < 4; ++r) {
        left[r] = out[r * stride];
        right[r] = out[r * stride + 1];
      }
      for (unsigned k = 0; k < depth; ++k) {
        const auto *line = reinterpret_cast<const Vector *>(b[k] + j);
        for (unsigned r = 0; r < 4; ++r) {
          left[r] += a[k][i + r] * line[0];
          right[r] += a[k][i + r] * line[1];
        }
      }
      for (unsigned r = 0; r < 4; ++r) {
        out[r * stride] = left[r];
        out[r * stride + 1] = right[r];
      }
    }
}

HKC_SIM_MULTIVERSION void addRow(const float *sums, const Row &start, bool isInteger,
                                 Row &__restrict result) {
  if (isInteger)
    for (unsigned lane = 0; lane < waveSize; ++lane)
      result[lane] = start[lane] + int32_t(sums[lane]);
  else
    for (unsigned lane = 0; lane < waveSize; ++lane)
      result[lane] = std::bit_cast<uint32_t>(std::bit_cast<float>(start[lane]) + sums[lane]);
}

const Row &readAccumulator(const Wave &wave, const Instruction &in, unsigned part, Row &spare) {
  return wave.read(in, 2, spare, in.src[2].kind == Operand::Vector ? part : 0);
}

/// Matrix instructions ignore the lane mask.
void accumulate(Wave &wave, const Instruction &in, Elements &sums, bool isInteger) {
  Row spare, result[32];
  for (unsigned part = 0; part < in.dst.count; ++part)
    addRow(sums.values[part], readAccumulator(wave, in, part, spare), isInteger, result[part]);
  std::copy_n(result, in.dst.count, &wave.row(in.dst.reg));
}

void clear(Elements &sums, unsigned rows) { std::memset(sums.values, 0, rows * sizeof(Row)); }

void multiplyScaled(const Wave &wave, const Instruction &in, const Shape &shape,
                    const float *const *a, const float *const *b, Elements &sums) {
  double scales[2][waveSize];
  for (unsigned side = 0; side < 2; ++side) {
    Source<uint32_t> bits(wave, in, 3 + side);
    unsigned byte = (in.opSel >> side & 1) | (in.opSelHigh >> side & 1) << 1;
    for (unsigned lane = 0; lane < waveSize; ++lane) {
      int exponent = int(bits[lane] >> 8 * byte & 255);
      scales[side][lane] = exponent == 255 ? double(NAN) : std::ldexp(1.0, exponent - 127);
    }
  }
  for (unsigned k = 0; k < shape.depth; k += scaleBlock) {
    Elements partial;
    clear(partial, in.dst.count);
    multiply(a + k, b + k, scaleBlock, shape, partial.at(0, 0));
    unsigned lane = k / scaleBlock * shape.side;
    for (unsigned i = 0; i < shape.side; ++i) {
      float *to = sums.at(0, 0) + shape.resultRow(i), *from = partial.at(0, 0) + shape.resultRow(i);
      for (unsigned j = 0; j < shape.side; ++j)
        to[j] += float(from[j] * scales[0][lane + i] * scales[1][lane + j]);
    }
  }
}

/// The lane that `blgp` makes B's lane read.
unsigned getLaneOfB(unsigned pattern, unsigned lane) {
  switch (pattern) {
  case 0:
    return lane;
  case 1:
    return lane % 32;
  case 2:
    return lane % 32 + 32;
  case 3:
    return (lane + 16) % waveSize;
  default:
    return lane % 16 + 16 * (pattern - 4);
  }
}

void multiplyBlocks(const Instruction &in, const Shape &shape, Elements &a, Elements &b,
                    Elements &sums) {
  unsigned side = shape.side, shared = lowBits(in.cbsz);
  for (unsigned block = 0; block < shape.blocks; ++block) {
    unsigned blockOfA = ((block & ~shared) | (in.abid & shared)) % shape.blocks;
    for (unsigned i = 0; i < side; ++i) {
      float *out = side == 4 ? sums.at(i, 4 * block)
                             : sums.at(block * side * side / waveSize, 0) + shape.resultRow(i);
      for (unsigned j = 0; j < side; ++j)
        for (unsigned k = 0; k < shape.depth; ++k)
          out[j] = std::fma(*a.at(k, blockOfA * side + i), *b.at(k, block * side + j), out[j]);
    }
  }
}

void flushBelow(float least, unsigned rows, Elements &elements) {
  for (float &value : std::span(elements.at(0, 0), rows * waveSize))
    value = std::abs(value) < least ? std::copysign(0.F, value) : value;
}

void executeDense(Wave &wave, const Instruction &in) {
  Shape shape(in, wave.architecture);
  bool chosen = in.opcode->parameters[InputA] == Chosen;
  Elements a, b, sums;
  unpack(&wave.row(in.src[0].reg), shape.perLane(), shape.a, a);
  unpack(&wave.row(in.src[1].reg), shape.perLane(), shape.b, b);
  if (wave.architecture == Architecture::Gfx90a && shape.a != input(Format::F32))
    for (Elements *operand : {&a, &b})
      flushBelow(shape.a == input(Format::F16) ? 0x1p-14F : 0x1p-126F, shape.perLane(), *operand);
  if (in.blgp && !chosen) {
    Elements original = b;
    for (unsigned e = 0; e < shape.perLane(); ++e)
      for (unsigned lane = 0; lane < waveSize; ++lane)
        b.values[e][lane] = original.values[e][getLaneOfB(in.blgp, lane)];
  }

  // With f32 inputs the hardware runs a chain of FMAs from the accumulator.
  bool isChain = shape.a == input(Format::F32);
  Row spare;
  clear(sums, in.dst.count);
  for (unsigned part = 0; isChain && part < in.dst.count; ++part)
    std::memcpy(sums.values[part], &readAccumulator(wave, in, part, spare), sizeof(Row));

  if (shape.blocks > 1) {
    multiplyBlocks(in, shape, a, b, sums);
  } else {
    const float *linesA[maxDepth], *linesB[maxDepth];
    findLines(a, shape, chosen && shape.a <= input(Format::Bf8), linesA);
    findLines(b, shape, chosen && shape.b <= input(Format::Bf8), linesB);
    if (in.numSources == 5)
      multiplyScaled(wave, in, shape, linesA, linesB, sums);
    else
      multiply(linesA, linesB, shape.depth, shape, sums.at(0, 0));
  }
  if (isChain)
    std::memcpy(&wave.row(in.dst.reg), sums.values, in.dst.count * sizeof(Row));
  else
    accumulate(wave, in, sums, shape.a == I8);
}

void executeSparse(Wave &wave, const Instruction &in) {
  Shape shape(in, wave.architecture);
  unsigned perLane = shape.perLane();
  Elements a, b, sums;
  unpack(&wave.row(in.src[0].reg), perLane / 2, shape.a, a);
  unpack(&wave.row(in.src[1].reg), perLane, shape.b, b);
  const float *lines[maxDepth];
  findLines(b, shape, in.src[1].count == 8, lines);
  clear(sums, in.dst.count);

  unsigned set = in.cbsz == 0 ? in.abid % (32 / perLane) : 0;
  for (unsigned lane = 0; lane < waveSize; ++lane) {
    uint32_t indices = wave.row(in.src[3].reg)[lane] >> set * perLane;
    float *out = sums.at(0, 0) + shape.resultRow(lane % shape.side);
    for (unsigned e = 0; e < perLane / 2; ++e) {
      const float *line = lines[lane / shape.side * perLane + e / 2 * 4 + (indices >> 2 * e & 3)];
      float factor = *a.at(e, lane);
      for (unsigned j = 0; j < shape.side; ++j)
        out[j] += factor * line[j];
    }
  }
  accumulate(wave, in, sums, shape.a == I8);
}

void executeDouble(Wave &wave, const Instruction &in) {
  auto get = [&](unsigned source, unsigned element, unsigned lane) {
    const Operand &operand = in.src[source];
    uint64_t bits = operand.kind != Operand::Vector
                        ? wave.readScalar(operand)
                        : wave.row(operand.reg + 2 * element)[lane] |
                              uint64_t(wave.row(operand.reg + 2 * element + 1)[lane]) << 32;
    return std::bit_cast<double>(bits ^ uint64_t(in.negateLow >> source & 1) << 63);
  };
  Row result[8];
  for (size_t e = 0; e < in.dst.count / 2; ++e)
    for (unsigned lane = 0; lane < waveSize; ++lane) {
      // In the 4x4 form, each run of 4 lanes within 16 is a block.
      unsigned row = (in.dst.count == 2 ? lane & 12 : 4 * e) + lane / 16;
      double sum = get(2, e, lane);
      for (unsigned k = 0; k < 4; ++k)
        sum = std::fma(get(0, 0, 16 * k + row), get(1, 0, 16 * k + lane % 16), sum);
      setLane(result + 2 * e, lane, sum);
    }
  std::copy_n(result, in.dst.count, &wave.row(in.dst.reg));
}

/// A pass is four clocks.
unsigned countPasses(const Instruction &in, const Shape &shape, Architecture architecture) {
  if (shape.a == F64)
    return (shape.blocks > 1 ? 4 : 8) *
           (architecture == Architecture::Gfx950 && shape.blocks == 1 ? 2 : 1);
  if (shape.blocks > 1 || architecture == Architecture::Gfx90a)
    return shape.side / 2;
  bool isSlow = shape.a == input(Format::F32) || (in.opcode->parameters[InputA] == Chosen &&
                                                  std::min(shape.a, shape.b) <= input(Format::Bf8));
  return shape.side / 4 * (isSlow ? 2 : 1);
}

bool bindMatrix(Instruction &in, std::span<const Operand> operands, Architecture architecture) {
  in.dst = operands[0];
  for (const Operand &operand : operands.subspan(1))
    in.src[in.numSources++] = operand;
  if (in.opcode->parameters[IsSparse]) {
    in.src[in.numSources++] = in.src[2];
    in.src[2] = in.dst;
    in.isSparse = true;
  }
  if (in.opcode->parameters[InputA] == Chosen && std::max(in.cbsz, in.blgp) > input(Format::Fp4))
    return false;
  Shape shape(in, architecture);
  in.passes = countPasses(in, shape, architecture);
  in.pipe = shape.a == F64                  ? MatrixPipe::Double
            : shape.a == input(Format::F32) ? MatrixPipe::Single
                                            : MatrixPipe::Narrow;
  in.flops = 2 * shape.side * shape.side * shape.depth * shape.blocks;
  return in.src[0].kind == Operand::Vector && in.src[1].kind == Operand::Vector;
}

struct Types {
  std::string name;
  uint8_t a, b;
  const char *separator = "_";
};

void add(OpcodeTable &table, const char *prefix, const Types &types, uint8_t side, uint8_t depth,
         uint8_t blocks = 1) {
  bool isSparse = std::string_view(prefix) == "smfmac";
  const char *result = types.a == I8 ? "i32" : types.a == F64 ? "f64" : "f32";
  std::string name =
      formatText("v_%s_%s_%ux%ux%u%s%s%s", prefix, result, side, side, depth, types.separator,
                 blocks > 1 ? formatText("%ub_", blocks).c_str() : "", types.name.c_str());
  Handler execute = isSparse ? executeSparse : types.a == F64 ? executeDouble : executeDense;
  Opcode &opcode = table.add(name, execute, Unit::Matrix);
  opcode.bind = bindMatrix;
  opcode.sources[2] = types.a == F64 ? Type::F64 : Type::B32;
  uint8_t parameters[] = {side, depth, blocks, types.a, types.b, isSparse};
  std::ranges::copy(parameters, opcode.parameters);
}

/// Adds the 16x16 shape of this depth, and the 32x32 shape of half of it.
void addBoth(OpcodeTable &table, const char *prefix, const Types &types, uint8_t depth) {
  add(table, prefix, types, 16, depth);
  add(table, prefix, types, 32, depth / 2);
}

void addBlocked(OpcodeTable &table, const Types &types, uint8_t depth) {
  for (uint8_t side : {4, 16, 32})
    add(table, "mfma", types, side, depth, waveSize / side);
}

} // namespace

// The disassembler knows which chip has which of these.
void addMatrixOpcodes(OpcodeTable &t) {
  auto same = [](const char *name, uint8_t type) { return Types{name, type, type}; };
  for (const Types &types : {same("f16", input(Format::F16)), same("bf16", input(Format::BF16))}) {
    addBlocked(t, types, 4);
    for (uint8_t depth : {16, 32}) {
      addBoth(t, "mfma", types, depth);
      addBoth(t, "smfmac", types, 2 * depth);
    }
  }
  constexpr uint8_t fp8 = input(Format::Fp8), bf8 = input(Format::Bf8);
  for (const Types &types : {same("i8", I8), Types{"fp8_fp8", fp8, fp8}, Types{"fp8_bf8", fp8, bf8},
                             Types{"bf8_fp8", bf8, fp8}, Types{"bf8_bf8", bf8, bf8}})
    for (uint8_t depth : {32, 64}) {
      addBoth(t, "mfma", types, depth);
      addBoth(t, "smfmac", types, 2 * depth);
    }
  addBlocked(t, same("i8", I8), 4);
  addBlocked(t, same("f32", input(Format::F32)), 1);
  addBoth(t, "mfma", same("f32", input(Format::F32)), 4);
  addBoth(t, "mfma", same("xf32", Xf32), 8);
  addBoth(t, "mfma", same("f8f6f4", Chosen), 128);
  addBoth(t, "mfma_scale", same("f8f6f4", Chosen), 128);
  add(t, "mfma", same("f64", F64), 16, 4);
  add(t, "mfma", same("f64", F64), 4, 4, 4);

  auto ofCdna2 = [](const char *name, uint8_t type) { return Types{name, type, type, ""}; };
  addBoth(t, "mfma", ofCdna2("f16", input(Format::F16)), 16);
  addBoth(t, "mfma", ofCdna2("bf16_1k", input(Format::BF16)), 16);
  addBoth(t, "mfma", ofCdna2("i8", I8), 16);
  addBoth(t, "mfma", ofCdna2("f32", input(Format::F32)), 4);
  add(t, "mfma", ofCdna2("f64", F64), 16, 4);
}

} // namespace hkc::sim
