// The layouts of CDNA's matrix instructions, and the functions that issue them.

#include "../Targets.h"
#include "Atoms.h"

#include "llvm/Support/FormatVariadic.h"

using namespace llvm;

namespace hkc::amd {

MatrixAtom mfma(StringRef input, StringRef result, int size, int depth, StringRef suffix) {
  MatrixAtom atom{&kMfma};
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

MatrixAtom smfmac(StringRef input, StringRef result, int depth, bool split) {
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

static Helper defineSmfmac(const MatrixAtom &atom) {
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

MatrixAtom scaledMfma(StringRef outer, StringRef inner) {
  constexpr int size = 16, depth = 128;
  MatrixAtom atom = mfma(outer, "f32", size, depth,
                         ("_scaled_" + outer + (inner == outer ? "" : "_" + inner.str())).str());
  atom.scaled = true;
  atom.innerInput = inner;
  atom.outerScales.lanes = atom.outer.lanes;
  atom.innerScales.lanes = atom.inner.lanes;
  for (auto [layout, input] : {std::pair{&atom.outer, outer}, {&atom.inner, inner}}) {
    if (!input.starts_with("f8"))
      continue;
    layout->registers.back().stride = depth / 2;
    for (Digit &digit : layout->lanes)
      digit.stride /= digit.axis == kSumAxis ? 2 : 1;
  }
  return atom;
}

static Helper defineScaled(const MatrixAtom &atom) {
  auto typeOf = [](StringRef input) {
    return input == "f4e2m1" ? "vec<u8, 16>" : formatv("vec<{0}, 32>", input).str();
  };
  auto formatOf = [](StringRef input) { return input == "f4e2m1" ? 4 : int(input == "f8e5m2"); };
  return {atom.name,
          formatv("HK_DEVICE void {0}(vec<f32, 4> &sum, {1} outer, e8m0 outer_scale,\n"
                  "    {2} inner, e8m0 inner_scale) {{\n"
                  "  sum = __builtin_amdgcn_mfma_scale_f32_16x16x128_f8f6f4(\n"
                  "      eight_words(inner), eight_words(outer), sum, {3}, {4}, 0, inner_scale, 0, "
                  "outer_scale);\n}\n",
                  atom.name, typeOf(atom.input), typeOf(atom.innerInput), formatOf(atom.innerInput),
                  formatOf(atom.input))};
}

static Helper defineMfma(const MatrixForm &form) {
  const MatrixAtom &atom = *form.atom;
  if (atom.isSparse())
    return defineSmfmac(atom);
  if (atom.scaled)
    return defineScaled(atom);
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

constinit const MatrixUnit kMfma{{"MFMA"}, defineMfma, /*permutes=*/true};

} // namespace hkc::amd
