// AMD's chips: CDNA2 to CDNA4, and RDNA3 and RDNA4.

#include "../Targets.h"
#include "Atoms.h"
#include "Speeds.h"

#include "llvm/ADT/Twine.h"

using namespace llvm;
using namespace hkc::amd;

namespace hkc {

static const char kNumbers[] =
#include "AMD/Numbers.h.inc"
    ;
static const char kCdna2[] =
#include "AMD/Cdna2.h.inc"
    ;
static const char kCdna3[] =
#include "AMD/Cdna3.h.inc"
    ;
static const char kCdna4[] =
#include "AMD/Cdna4.h.inc"
    ;
static const char kRdna[] =
#include "AMD/Rdna.h.inc"
    ;
static const char kRdna3[] =
#include "AMD/Rdna3.h.inc"
    ;
static const char kRdna4[] =
#include "AMD/Rdna4.h.inc"
    ;
static const char kSwappedSums[] =
#include "AMD/SwappedSums.h.inc"
    ;
static const char kPrelude[] =
#include "AMD/Prelude.h.inc"
#include "AMD/Tasks.h.inc"
    ;

static Target describeHip(StringRef name) {
  Target target;
  target.name = name;
  target.language = "HIP";
  target.sharedReach = 1 << 16;
  target.descriptors = &kBufferAccess;
  for (int bytes : {1, 2, 4, 8, 16})
    target.copyAtoms.push_back(plainCopy(true, bytes, 32, std::min(32, 128 / bytes)));
  return target;
}

static Target describeCdna(StringRef name) {
  Target target = describeHip(name);
  // ROCm before 6.3 cannot load Clang's default, code object version 6.
  target.flags = "-O3 -std=c++20 -mcode-object-version=5";
  target.waveSize = kWaveSize;
  target.laneRegisters = 512;
  target.staggeredBarrier = &kBareBarrier;
  return target;
}

/// What CDNA3 brought, and CDNA4 has too.
static Target describeChiplets(StringRef name, StringRef conversions, StringRef e4m3,
                               StringRef e5m2) {
  Target target = describeCdna(name);
  target.preludes = {kNumbers, conversions, kPrelude};
  target.chiplets = 8;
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
  return target;
}

/// 64 KiB in 32 banks.
static void addSmallLds(Target &target) {
  target.sharedBytes = 64 << 10;
  for (int bytes : {1, 2, 4, 8})
    target.copyAtoms.push_back(plainCopy(false, bytes, 32, std::min(32, 128 / bytes)));
  // Lanes 0-3 and 20-23.
  target.copyAtoms.push_back({false, 16, 32, {1, 2, 20}});
}

Target describeGfx90a() {
  Target target = describeCdna("gfx90a");
  // A tensor may lie in fine-grained memory, where the chip's atomics on floats do nothing.
  target.flags = "-O3 -std=c++20 -mcode-object-version=5 -fatomic-fine-grained-memory";
  target.preludes = {kNumbers, kPrelude, kSwappedSums, kCdna2};
  target.chips = {"mi210", "mi250x"};
  target.computeUnits = 104;
  // There is none for f16: the chip's would take every operand below 2^-14 as zero.
  for (int size : {16, 32}) {
    int depth = 256 / size;
    target.matrixAtoms.push_back(mfma("bf16", "f32", size, depth, "bf16_1k"));
    target.matrixAtoms.push_back(mfma("f32", "f32", size, depth / 4, "f32"));
    target.matrixAtoms.push_back(mfma("i8", "i32", size, depth, "i8"));
  }
  target.matrixAtoms.push_back(mfma("f64", "f64", 16, 4, "f64"));
  addSmallLds(target);
  return target;
}

/// Three quarters of the rated 64 GB/s, from AMD's article on RCCL and xGMI on the MI300X. The
/// MI355X is assumed to be the same, and the latency is assumed.
constexpr Links kXgmi{.bytes = 48, .latency = 1000};

Target describeGfx942() {
  Target target = describeChiplets("gfx942", kCdna3, "f8e4m3fnuz", "f8e5m2fnuz");
  target.chips = {"mi300x", "mi325x"};
  target.f8IsFnuz = true;
  target.computeUnits = 304;
  target.speeds = &kMi300xSpeeds;
  target.links = kXgmi;
  for (StringRef input : {"bf16", "f16"})
    target.matrixAtoms.push_back(smfmac(input, "f32", 64, false));
  addSmallLds(target);
  return target;
}

Target describeGfx950() {
  Target target = describeChiplets("gfx950", kCdna4, "f8e4m3", "f8e5m2");
  target.chips = {"mi355x"};
  target.isDefault = true;
  target.computeUnits = 256;
  target.speeds = &kMi355xSpeeds;
  target.links = kXgmi;
  target.sharedBytes = 160 << 10;
  target.asyncCopy = &kBufferCopy;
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
  constexpr StringLiteral microscaled[] = {"f8e4m3", "f8e5m2", "f4e2m1"};
  for (StringRef outer : microscaled)
    for (StringRef inner : microscaled)
      target.matrixAtoms.push_back(scaledMfma(outer, inner));
  for (int bytes : {1, 2, 4, 8})
    target.copyAtoms.push_back(plainCopy(false, bytes, 64, std::min(64, 256 / bytes)));
  // Lanes 0-3, 12-15 and 20-27.
  target.copyAtoms.push_back({false, 16, 64, {1, 2, 12, 20}});

  // Each run of 16 lanes fetches 4 rows of 16 elements, and each lane receives one column.
  CopyAtom transposing = plainCopy(false, 8, 64, 32);
  transposing.exchange = CopyAtom::Exchange::Transposed;
  transposing.adjacent = {{true, 0}, {true, 1}};
  transposing.addressing = {{true, 2}, {true, 3}, {false, 0}, {false, 1}};
  target.copyAtoms.push_back(transposing);
  return target;
}

/// A workgroup stays on one compute unit, and not on a pair, so that its waves share one cache.
static Target describeRdna(StringRef name, StringRef chip, int computeUnits) {
  Target target = describeHip(name);
  target.flags = "-O3 -std=c++20 -mcode-object-version=5 -mcumode -fatomic-fine-grained-memory";
  target.chips = {chip};
  target.computeUnits = computeUnits;
  target.waveSize = 32;
  target.simds = 2;
  target.simdRegisters = 1536;
  target.laneRegisters = 256;
  target.stages = 1;
  target.matrixAtoms.push_back(outerProduct());
  addSmallLds(target);
  return target;
}

static Target describeRdna3(StringRef name, StringRef chip, int computeUnits) {
  Target target = describeRdna(name, chip, computeUnits);
  target.preludes = {kNumbers, kPrelude, kSwappedSums, kRdna, kRdna3};
  for (StringRef input : {"bf16", "f16", "i8"})
    target.matrixAtoms.push_back(wmma(input, /*repeats=*/true));
  return target;
}

Target describeGfx1100() { return describeRdna3("gfx1100", "rx7900xtx", 96); }

Target describeGfx1151() { return describeRdna3("gfx1151", "strix-halo", 40); }

Target describeGfx1201() {
  Target target = describeRdna("gfx1201", "rx9070xt", 64);
  target.preludes = {kNumbers, kCdna4, kPrelude, kRdna, kRdna4};
  for (StringRef input : {"bf16", "f16", "i8", "f8e4m3", "f8e5m2"})
    target.matrixAtoms.push_back(wmma(input, /*repeats=*/false));
  target.copyAtoms.back() = plainCopy(false, 16, 32, 8);
  return target;
}

} // namespace hkc
