// CDNA3 (gfx942) and CDNA4 (gfx950).

#include "../Targets.h"

#include "llvm/Support/FormatVariadic.h"

using namespace llvm;

namespace hkc {

constexpr int kWaveSize = 64;

static const char kPrelude[] =
#include "AMD/Prelude.h.inc"
#include "AMD/Tasks.h.inc"
    ;

/// A single-block `size` x `size` x `depth` MFMA. Its B operand and D's columns are the outer axis.
static MatrixAtom mfma(StringRef input, StringRef result, int size, int depth, StringRef suffix) {
  MatrixAtom atom;
  atom.name = formatv("mfma_{0}_{1}x{1}x{2}{3}", result, size, depth, suffix);
  atom.input = input;
  atom.result = result;
  int64_t groups = kWaveSize / size, run = depth / groups;
  for (auto [layout, axis] : {std::pair{&atom.outer, kOuterAxis}, {&atom.inner, kInnerAxis}}) {
    addBits(layout->registers, kSumAxis, 1, run);
    addBits(layout->lanes, axis, 1, size);
    addBits(layout->lanes, kSumAxis, run, depth);
  }
  int64_t rows = result == "f64" ? 1 : 4;
  Layout &sum = atom.accumulator;
  addBits(sum.lanes, kOuterAxis, 1, size);
  addBits(sum.registers, kInnerAxis, 1, rows);
  addBits(sum.lanes, kInnerAxis, rows, rows * groups);
  addBits(sum.registers, kInnerAxis, rows * groups, size);
  return atom;
}

/// A 16 x 16 x `depth` SMFMAC, whose sparse operand A is the inner one. With `split`, a lane's
/// share of B is a run from each half of the sum.
static MatrixAtom smfmac(StringRef input, StringRef result, int depth, bool split) {
  constexpr int kSide = 16, kWord = 16;
  MatrixAtom atom = mfma(input, result, kSide, depth, "");
  atom.name = formatv("smfmac_{0}x{0}x{1}_{2}", kSide, depth, input);
  atom.sparseAxis = kInnerAxis;
  int64_t run = atom.inner.numRegisters();
  atom.inner.registers.erase(atom.inner.registers.begin());
  atom.index.lanes = atom.inner.lanes;
  addBits(atom.index.registers, kSumAxis, kWord, run);
  if (split) {
    atom.outer = {};
    addBits(atom.outer.registers, kSumAxis, 1, run / 2);
    addBits(atom.outer.registers, kSumAxis, depth / 2, depth);
    addBits(atom.outer.lanes, kOuterAxis, 1, kSide);
    addBits(atom.outer.lanes, kSumAxis, run / 2, depth / 2);
  }
  return atom;
}

static Helper selectSmfmac(const MatrixAtom &atom) {
  int64_t run = atom.outer.numRegisters(), depth = atom.extent(kSumAxis);
  bool bytes = atom.input != "bf16" && atom.input != "f16";
  // CDNA3's 16-bit instruction takes half of each lane's run, and `abid` names that half's index.
  int64_t parts = !bytes && countOf(atom.outer.runAlong(kSumAxis, run)) == run ? 2 : 1;
  StringRef type = atom.input.starts_with("f8e4m3")   ? "fp8_fp8"
                   : atom.input.starts_with("f8e5m2") ? "bf8_bf8"
                                                      : atom.input;
  auto operand = [&](StringRef name, int64_t count, int64_t part) {
    std::string value = name.str();
    count /= parts;
    if (parts > 1)
      value = formatv("part_of<{0}>({1}, {2})", count, name, part * count);
    if (bytes)
      return formatv("__builtin_bit_cast(vec<i32, {0}>, {1})", count / 4, value).str();
    return parts > 1 && type == "bf16"
               ? formatv("__builtin_bit_cast(vec<i16, {0}>, {1})", count, value).str()
               : value;
  };
  bool wide = atom.index.numRegisters() > 1;
  std::string text =
      formatv("HK_DEVICE void {0}(vec<{1}, 4> &sum, vec<{2}, {3}> outer, "
              "vec<{2}, {4}> inner, {5} index) {{\n",
              atom.name, atom.result, atom.input, run, run / 2, wide ? "vec<u16, 2>" : "u16");
  for (int64_t part = 0; part < parts; ++part)
    text += formatv(
        "  sum = __builtin_amdgcn_smfmac_{0}_16x16x{1}_{2}({3}, {4}, sum, {5}, 0, {6});\n",
        atom.result, depth / parts, type, operand("inner", run / 2, part),
        operand("outer", run, part), wide ? "__builtin_bit_cast(i32, index)" : "index", part);
  return {atom.name, text + "}\n"};
}

/// The MX instruction. A lane holds 32 four-bit elements in one run, and 8-bit ones in two.
static MatrixAtom scaledMfma(StringRef input) {
  constexpr int size = 16, depth = 128;
  MatrixAtom atom = mfma(input, "f32", size, depth, ("_scaled_" + input).str());
  atom.scaled = true;
  if (input.starts_with("f8"))
    for (Layout *layout : {&atom.outer, &atom.inner}) {
      layout->registers.back().stride = depth / 2;
      for (Digit &digit : layout->lanes)
        digit.stride /= digit.axis == kSumAxis ? 2 : 1;
    }
  return atom;
}

static Helper selectScaled(const MatrixAtom &atom) {
  bool packed = atom.input == "f4e2m1";
  return {atom.name,
          formatv("HK_DEVICE void {0}(vec<f32, 4> &sum, {1} outer, e8m0 outer_scale,\n"
                  "    {1} inner, e8m0 inner_scale) {{\n"
                  "  sum = __builtin_amdgcn_mfma_scale_f32_16x16x128_f8f6f4(\n"
                  "      eight_words(inner), eight_words(outer), sum, {2}, {2}, 0, inner_scale, 0, "
                  "outer_scale);\n}\n",
                  atom.name, packed ? "vec<u8, 16>" : formatv("vec<{0}, 32>", atom.input).str(),
                  packed ? 4 : int(atom.input == "f8e5m2"))};
}

static Helper selectMfma(const MatrixForm &form) {
  const MatrixAtom &atom = *form.atom;
  if (atom.isSparse())
    return selectSmfmac(atom);
  if (atom.scaled)
    return selectScaled(atom);
  int64_t run = atom.outer.numRegisters();
  auto vectorOf = [](StringRef element, int64_t count) {
    return count == 1 ? element.str() : formatv("vec<{0}, {1}>", element, count).str();
  };
  // Several builtins take their operands as integers of the same bits.
  std::string bits;
  if (atom.input == "bf16" && run == 4)
    bits = "vec<i16, 4>";
  else if (atom.input == "i8" || atom.input.starts_with("f8"))
    bits = run == 8 ? "i64" : vectorOf("i32", run / 4);
  std::string builtin = atom.name, flags = "0, 0, 0";
  // The mixed-format instruction names each operand's format; with scales of 0 it takes none.
  if (run == 32) {
    builtin = formatv("mfma_scale_f32_{0}x{0}x{1}_f8f6f4", atom.extent(kOuterAxis),
                      atom.extent(kSumAxis));
    flags = formatv("{0}, {0}, 0, 0, 0, 0", int(atom.input == "f8e5m2"));
  }
  auto operand = [&](StringRef name) {
    return bits.empty() ? name.str() : formatv("__builtin_bit_cast({0}, {1})", bits, name).str();
  };
  return {atom.name,
          formatv("HK_DEVICE void {0}({1} &sum, {2} outer, {2} inner) {{\n"
                  "  sum = __builtin_amdgcn_{5}({3}, {4}, sum, {6});\n}\n",
                  atom.name, vectorOf(atom.result, atom.accumulator.numRegisters()),
                  vectorOf(atom.input, run), operand("inner"), operand("outer"), builtin, flags)};
}

static Target describeCdna(StringRef name, StringRef e4m3, StringRef e5m2) {
  Target target;
  target.name = name;
  target.language = "HIP";
  target.padsMatrixResults = true;
  target.flags = "-O3 -std=c++20";
  target.prelude = kPrelude;
  target.waveSize = kWaveSize;
  target.chiplets = 8;
  target.sharedReach = 1 << 16;
  target.laneRegisters = 512;
  target.bufferAccess = target.staggers = target.permutesMatrices = true;
  target.selectMatrix = selectMfma;
  for (int size : {16, 32}) {
    int depth = 256 / size;
    target.matrixAtoms.push_back(mfma("bf16", "f32", size, depth, "bf16_1k"));
    target.matrixAtoms.push_back(mfma("f16", "f32", size, depth, "f16"));
    target.matrixAtoms.push_back(mfma("f32", "f32", size, depth / 4, "f32"));
    target.matrixAtoms.push_back(mfma("i8", "i32", size, depth * 2, "_i8"));
    target.matrixAtoms.push_back(mfma(e4m3, "f32", size, depth * 2, "_fp8_fp8"));
    target.matrixAtoms.push_back(mfma(e5m2, "f32", size, depth * 2, "_bf8_bf8"));
  }
  for (StringRef input : {StringRef("i8"), e4m3, e5m2})
    target.matrixAtoms.push_back(smfmac(input, input == "i8" ? "i32" : "f32", 64, false));
  target.matrixAtoms.push_back(mfma("f64", "f64", 16, 4, "f64"));
  for (int bytes : {1, 2, 4, 8, 16})
    target.copyAtoms.push_back(plainCopy(true, bytes, 32, std::min(32, 128 / bytes)));
  return target;
}

Target describeGfx942() {
  Target target = describeCdna("gfx942", "f8e4m3fnuz", "f8e5m2fnuz");
  target.chips = {"mi300x", "mi325x"};
  target.f8IsFnuz = true;
  target.computeUnits = 304;
  target.sharedBytes = 64 << 10;
  for (StringRef input : {"bf16", "f16"})
    target.matrixAtoms.push_back(smfmac(input, "f32", 64, false));
  for (int bytes : {1, 2, 4, 8})
    target.copyAtoms.push_back(plainCopy(false, bytes, 32, std::min(32, 128 / bytes)));
  // Lanes 0-3 and 20-23.
  target.copyAtoms.push_back({"shared_read", false, 16, 32, {1, 2, 20}});
  return target;
}

Target describeGfx950() {
  Target target = describeCdna("gfx950", "f8e4m3", "f8e5m2");
  target.chips = {"mi355x"};
  target.isDefault = true;
  target.computeUnits = 256;
  target.sharedBytes = 160 << 10;
  target.directCopies = target.directCopiesInOrder = true;
  for (int size : {16, 32}) {
    int depth = 512 / size;
    target.matrixAtoms.push_back(mfma("bf16", "f32", size, depth, "_bf16"));
    target.matrixAtoms.push_back(mfma("f16", "f32", size, depth, "_f16"));
    target.matrixAtoms.push_back(mfma("i8", "i32", size, depth * 2, "_i8"));
    // A lane really holds two runs of 16, but both operands are permuted alike.
    for (StringRef input : {"f8e4m3", "f8e5m2"})
      target.matrixAtoms.push_back(mfma(input, "f32", size, depth * 4, ("_" + input).str()));
  }
  for (StringRef input : {"bf16", "f16"})
    target.matrixAtoms.push_back(smfmac(input, "f32", 64, true));
  for (StringRef input : {"i8", "f8e4m3", "f8e5m2"})
    target.matrixAtoms.push_back(smfmac(input, input == "i8" ? "i32" : "f32", 128, true));
  for (StringRef input : {"f8e4m3", "f8e5m2", "f4e2m1"})
    target.matrixAtoms.push_back(scaledMfma(input));
  for (int bytes : {1, 2, 4, 8})
    target.copyAtoms.push_back(plainCopy(false, bytes, 64, std::min(64, 256 / bytes)));
  // Lanes 0-3, 12-15 and 20-27.
  target.copyAtoms.push_back({"shared_read", false, 16, 64, {1, 2, 12, 20}});

  // Each run of 16 lanes fetches 4 rows of 16 elements, and each lane receives one column.
  CopyAtom transposing = plainCopy(false, 8, 64, 32);
  transposing.function = "shared_read_transposed";
  transposing.adjacent = {{true, 0}, {true, 1}};
  transposing.addressing = {{true, 2}, {true, 3}, {false, 0}, {false, 1}};
  target.copyAtoms.push_back(transposing);
  return target;
}

} // namespace hkc
