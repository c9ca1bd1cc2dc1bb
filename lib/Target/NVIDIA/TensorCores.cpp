// The layouts of NVIDIA's matrix instructions, and the functions that issue them.

#include "../Targets.h"
#include "Atoms.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSwitch.h"
#include "llvm/Support/FormatVariadic.h"

using namespace llvm;

namespace hkc::nvidia {

constexpr StringRef kFp4 = "f4e2m1";

static bool isSixteenBit(StringRef type) { return type == "bf16" || type == "f16"; }

MatrixAtom tensorCore(StringRef input, StringRef result, bool warpgroup) {
  MatrixAtom atom{warpgroup ? &kWgmma : &kMmaSync};
  atom.name = formatv("{0}_{1}", warpgroup ? "wgmma" : "mma", input);
  atom.truncates = input == "tf32";
  atom.input = atom.truncates ? "f32" : input;
  atom.result = result;
  atom.lossy = input.starts_with("f8");
  int64_t word = atom.truncates ? 1 : isSixteenBit(input) ? 2 : input == kFp4 ? 8 : 4;
  for (auto [layout, axis] : {std::pair{&atom.outer, kOuterAxis}, {&atom.inner, kInnerAxis}}) {
    addBits(layout->registers, kSumAxis, 1, word);
    addBits(layout->lanes, kSumAxis, word, 4 * word);
    addBits(layout->lanes, axis, 1, 8);
    if (axis == kOuterAxis)
      addBits(layout->registers, axis, 8, 16);
    addBits(layout->registers, kSumAxis, 4 * word, 8 * word);
  }
  Layout &sum = atom.accumulator;
  addBits(sum.registers, kInnerAxis, 1, 2);
  addBits(sum.lanes, kInnerAxis, 2, 8);
  addBits(sum.lanes, kOuterAxis, 1, 8);
  addBits(sum.registers, kOuterAxis, 8, 16);
  if (warpgroup) {
    addBits(sum.waves, kOuterAxis, 16, 64);
    atom.widestInner = 256;
  }
  return atom;
}

MatrixAtom scaledCore(StringRef outer, StringRef inner) {
  bool mixed = (outer == kFp4) != (inner == kFp4);
  MatrixAtom atom = tensorCore(mixed ? kFp4 : outer, "f32", false);
  atom.name = formatv("mma_scaled_{0}_{1}", outer, inner);
  atom.input = outer;
  atom.innerInput = inner;
  atom.scaled = true;
  atom.lossy = false;
  // Beside 8 bits, 4 take a byte each. Within a block the order is free, so a lane makes both of
  // its words from 8 adjacent values.
  if (mixed) {
    atom.outer.registers.pop_back();
    atom.inner.registers.pop_back();
  }
  atom.outerScales.lanes = {{kOuterAxis, 2, 8}, {}};
  atom.innerScales.lanes = {{}, {}};
  for (auto [layout, axis] :
       {std::pair{&atom.outerScales, kOuterAxis}, {&atom.innerScales, kInnerAxis}}) {
    addBits(layout->registers, kSumAxis, kScaleBlock, atom.extent(kSumAxis));
    addBits(layout->lanes, axis, 1, 8);
  }
  return atom;
}

MatrixAtom splitCore() {
  MatrixAtom atom = tensorCore("bf16", "f32", true);
  atom.name = "wgmma_split_f32";
  atom.input = "f32";
  atom.splits = true;
  return atom;
}

MatrixAtom sparseCore(StringRef input, StringRef result, SparseForm form) {
  constexpr const char *names[] = {"mma_sparse", "mma_ordered_sparse", "wgmma_sparse"};
  MatrixAtom atom = tensorCore(input, result, form == SparseForm::Warpgroup);
  atom.name = formatv("{0}_{1}", names[size_t(form)], input);
  atom.sparseAxis = kOuterAxis;
  int64_t depth = atom.inner.extent(kSumAxis);
  addBits(atom.inner.registers, kSumAxis, depth, 2 * depth);
  for (Digit &digit : concat<Digit>(atom.outer.registers, atom.outer.lanes))
    digit.stride *= digit.axis == kSumAxis ? 2 : 1;
  // Each lane gives two words. Of a 16-bit product, half of the lanes give those of the next.
  bool sixteen = isSixteenBit(input);
  addBits(sixteen ? atom.index.registers : atom.index.lanes, kOuterAxis, 8, 16);
  addBits(sixteen ? atom.index.lanes : atom.index.registers, kSumAxis, 16, 32);
  addBits(atom.index.lanes, kSumAxis, 32, 64);
  addBits(atom.index.lanes, kOuterAxis, 1, 8);
  return atom;
}

static std::string ptxType(StringRef type) {
  return StringSwitch<StringRef>(type)
      .Case("i8", "s8")
      .Case("i32", "s32")
      .Case("f8e4m3", "e4m3")
      .Case("f8e5m2", "e5m2")
      .Case("f4e2m1", "e2m1")
      .Default(type)
      .str();
}

static std::string inputType(const MatrixAtom &atom) {
  return atom.truncates ? "tf32" : ptxType(atom.input);
}

/// `pattern` formatted with each of `count` numbers from `first`, joined by commas.
static std::string listOf(const char *pattern, int64_t first, int64_t count, int64_t perLine = 0,
                          StringRef lineBreak = "") {
  std::string text;
  for (int64_t i = 0; i < count; ++i) {
    if (i > 0)
      text += perLine && i % perLine == 0 ? ("," + lineBreak).str() : ", ";
    text += formatv(pattern, first + i).str();
  }
  return text;
}

/// The parameter for an operand, and the words of `mma.sync` that it gives.
static std::pair<std::string, std::string> operandOf(const MatrixAtom &atom, bool isInner) {
  StringRef name = isInner ? "inner" : "outer", type = atom.inputOf(isInner);
  int64_t count = (isInner ? atom.inner : atom.outer).numRegisters();
  std::string words =
      formatv("__builtin_bit_cast(vec<u32, {0}>, {1})", isInner && !atom.isSparse() ? 2 : 4, name);
  if (atom.scaled && (atom.input == kFp4) != (atom.innerInput == kFp4))
    words = formatv("{0}({1})", type == kFp4 ? "spread_nibbles" : "lower_words_first", name);
  return {type == kFp4 ? formatv("vec<u8, {0}> {1}", count / 2, name).str()
                       : formatv("vec<{0}, {1}> {2}", type, count, name).str(),
          words};
}

static Helper defineMmaSync(const MatrixForm &form) {
  const MatrixAtom &atom = *form.atom;
  auto [outer, a] = operandOf(atom, false);
  auto [inner, b] = operandOf(atom, true);
  std::string parameters = outer + ", " + inner, opcode = "mma", kind, scaleType, operands, inputs;
  if (atom.isSparse()) {
    bool selects = isSixteenBit(atom.input);
    parameters += selects ? ",\n    vec<u16, 2> index, u32 selector" : ",\n    vec<u16, 2> index";
    opcode += StringRef(atom.name).contains("ordered") ? ".sp::ordered_metadata" : ".sp";
    operands = ", %12, %13";
    inputs = formatv(",\n                 \"r\"(valid_places(index)), \"n\"({0})",
                     selects ? "selector" : "0");
  }
  int64_t words = atom.isSparse() ? 4 : 2;
  if (atom.scaled) {
    int64_t scales = atom.outerScales.numRegisters();
    parameters = formatv("{0}, {2} outer_scales,\n    {1}, {2} inner_scales, u32 outer_lanes, u32 "
                         "inner_lane",
                         outer, inner, scales == 1 ? "e8m0" : "vec<e8m0, 2>");
    kind = formatv(".kind::{0}.block_scale.scale_vec::{1}X", scales == 1 ? "mxf8f6f4" : "mxf4",
                   scales);
    scaleType = ".ue8m0";
    operands = ", \"\n               \"%10, {0, %11}, %12, {0, %13}";
    inputs = formatv(",\n                 \"r\"(u32(__builtin_bit_cast(u{0}, outer_scales))), "
                     "\"n\"(outer_lanes),\n                 \"r\"(u32(__builtin_bit_cast(u{0}, "
                     "inner_scales))), \"n\"(inner_lane)",
                     8 * scales);
  }
  std::string types = formatv("{0}.{1}.{2}.{0}", ptxType(atom.result), inputType(atom),
                              atom.scaled ? ptxType(atom.innerInput) : inputType(atom));
  return {atom.name,
          formatv("HK_DEVICE void {0}(vec<{1}, 4> &sum, {2}) {{\n"
                  "  auto a = {3};\n  auto b = {4};\n"
                  "  {1} d[4] = {{sum[0], sum[1], sum[2], sum[3]};\n"
                  "  asm volatile(\"{12}.sync.aligned.m16n8k{5}.row.col{6} \"\n"
                  "               \"{{%0, %1, %2, %3}, {{%4, %5, %6, %7}, {{{13}}, "
                  "{{%0, %1, %2, %3}{7};\"\n"
                  "               : {8}\n               : {9}, {10}{11});\n"
                  "  sum = {{d[0], d[1], d[2], d[3]};\n}\n",
                  atom.name, atom.result, parameters, a, b, atom.extent(kSumAxis),
                  kind + "." + types + scaleType, operands,
                  listOf(atom.result == "f32" ? "\"+f\"(d[{0}])" : "\"+r\"(d[{0}])", 0, 4),
                  listOf("\"r\"(a[{0}])", 0, 4), listOf("\"r\"(b[{0}])", 0, words), inputs, opcode,
                  listOf("%{0}", 8, words))};
}

static Helper defineWgmma(const MatrixForm &form) {
  const MatrixAtom &atom = *form.atom;
  std::string name = formatv("{0}_n{1}_{2}{3}", atom.name, form.innerExtent,
                             !form.outerInShared ? "r" : (form.outerTransposed ? "t" : "s"),
                             form.innerTransposed ? "t" : "s");
  int64_t sums = form.innerExtent / 2, outers = form.outerInShared ? 1 : 4;
  std::string flags = atom.input == "i8" ? "" : ", 1, 1";
  if (isSixteenBit(atom.input)) {
    if (form.outerInShared)
      flags += form.outerTransposed ? ", 1" : ", 0";
    flags += form.innerTransposed ? ", 1" : ", 0";
  }
  std::string outer = listOf("%{0}", sums, outers), text;
  raw_string_ostream os(text);
  os << formatv(
      "HK_DEVICE void {0}({1} *d, {2} outer, u64 inner, bool add{3}) {{\n", name, atom.result,
      form.outerInShared ? "u64"
                         : formatv("vec<{0}, {1}>", atom.input, atom.outer.numRegisters()).str(),
      atom.isSparse() ? ", vec<u16, 2> index, u32 selector" : "");
  if (!form.outerInShared)
    os << "  auto a = __builtin_bit_cast(vec<u32, 4>, outer);\n";
  os << formatv(
      "  asm volatile(\"{{.reg .pred add; setp.ne.u32 add, %{0}, 0;\"\n"
      "    \"wgmma.mma_async{11}.sync.aligned.m64n{1}k{2}.{3}.{4}.{4} {{\"\n"
      "    \"{5}}, \"\n    \"{6}, %{7}{12}, add{8};}\"\n    : {9}\n"
      "    : {10}, \"l\"(inner), \"n\"(u32(add)){13} : \"memory\");\n}\n",
      sums + outers + 1, form.innerExtent, atom.extent(kSumAxis), ptxType(atom.result),
      inputType(atom), listOf("%{0}", 0, sums, 16, " \"\n    \""),
      form.outerInShared ? outer : "{" + outer + "}", sums + outers, flags,
      listOf(atom.result == "f32" ? "\"+f\"(d[{0}])" : "\"+r\"(d[{0}])", 0, sums, 7, "\n      "),
      form.outerInShared ? "\"l\"(outer)" : listOf("\"r\"(a[{0}])", 0, 4),
      atom.isSparse() ? ".sp" : "",
      atom.isSparse() ? ", " + listOf("%{0}", sums + outers + 2, 2) : "",
      atom.isSparse() ? R"(, "r"(__builtin_bit_cast(u32, index)), "n"(selector))" : "");
  return {name, text};
}

constinit const MatrixUnit kMmaSync{{"mma.sync"}, defineMmaSync}, kWgmma{{"WGMMA"}, defineWgmma};

} // namespace hkc::nvidia
