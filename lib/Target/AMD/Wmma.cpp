// The layouts of RDNA's matrix instructions, and the functions that issue them.

#include "../Targets.h"
#include "Atoms.h"

#include "llvm/Support/FormatVariadic.h"

using namespace llvm;

namespace hkc::amd {

constexpr int kSide = 16;

MatrixAtom wmma(StringRef input, bool repeats) {
  MatrixAtom atom{&kWmma, ("wmma_" + input).str(), input, input == "i8" ? "i32" : "f32"};
  // RDNA4's lanes really hold two runs of four 16-bit values, but both operands are permuted alike.
  int64_t run = repeats ? kSide : kSide / 2;
  for (auto [layout, axis] : {std::pair{&atom.outer, kOuterAxis}, {&atom.inner, kInnerAxis}}) {
    addBits(layout->registers, kSumAxis, 1, run);
    addBits(layout->lanes, axis, 1, kSide);
    layout->lanes.push_back(repeats ? Digit() : Digit{kSumAxis, 2, run});
  }
  Layout &sum = atom.accumulator;
  addBits(sum.lanes, kOuterAxis, 1, kSide);
  sum.lanes.push_back({kInnerAxis, 2, repeats ? 1 : kSide / 2});
  addBits(sum.registers, kInnerAxis, 1 + repeats, repeats ? kSide : kSide / 2);
  return atom;
}

static Helper defineWmma(const MatrixForm &form) {
  const MatrixAtom &atom = *form.atom;
  int64_t run = atom.outer.numRegisters();
  bool isInteger = atom.input == "i8", isByte = isInteger || atom.input.starts_with("f8");
  StringRef type = isInteger                ? "iu8"
                   : atom.input == "f8e4m3" ? "fp8_fp8"
                   : atom.input == "f8e5m2" ? "bf8_bf8"
                                            : atom.input;
  // The builtins take all but `f16` as integers of the same bits, and are told which have a sign.
  auto operand = [&](StringRef name) -> std::string {
    if (atom.input == "f16")
      return name.str();
    return formatv("{0}__builtin_bit_cast(vec<{1}, {2}>, {3})", isInteger ? "true, " : "",
                   isByte ? "i32" : "i16", isByte ? run / 4 : run, name);
  };
  return {
      atom.name,
      formatv("HK_DEVICE void {0}(vec<{1}, 8> &sum, vec<{2}, {3}> outer, vec<{2}, {3}> inner) {{\n"
              "  sum = __builtin_amdgcn_wmma_{1}_16x16x16_{4}_w32{5}(\n"
              "      {6}, {7}, sum{8});\n}\n",
              atom.name, atom.result, atom.input, run, type, run == kSide ? "" : "_gfx12",
              operand("inner"), operand("outer"), isInteger ? ", false" : "")};
}

constinit const MatrixUnit kWmma{
    {"WMMA"}, defineWmma, /*permutes=*/true, /*isLanes=*/false, /*streams=*/true};

} // namespace hkc::amd
