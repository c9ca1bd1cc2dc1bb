// NVIDIA's chips.

#include "../Targets.h"
#include "Atoms.h"
#include "Speeds.h"

#include "llvm/Support/MathExtras.h"

using namespace llvm;
using namespace hkc::nvidia;

namespace hkc {

static const char kFp8[] =
#include "NVIDIA/Fp8.h.inc"
    ;
static const char kPrelude[] =
#include "NVIDIA/Prelude.h.inc"
#include "NVIDIA/Tasks.h.inc"
    ;
static const char kHopper[] =
#include "NVIDIA/Hopper.h.inc"
    ;

/// Tensor cores accumulate 8-bit floats in about 14 bits.
constexpr double kF8DotNoise = 0x1p-8;

/// `ldmatrix` or `stmatrix`, of four matrices of 8 rows; each lane gives the address of one row,
/// and takes one word of each matrix.
static CopyAtom matrixCopy(bool writes, int elementBytes) {
  CopyAtom rows = plainCopy(writes, 16, 32, 8);
  unsigned inWord = Log2_32(4 / elementBytes);
  rows.exchange = CopyAtom::Exchange::Matrices;
  rows.elementBytes = elementBytes;
  for (unsigned bit = 0; bit < inWord; ++bit)
    rows.adjacent.push_back({false, bit});
  rows.adjacent.append({{true, 0}, {true, 1}});
  rows.addressing = {{true, 2}, {true, 3}, {true, 4}, {false, inWord}, {false, inWord + 1}};
  return rows;
}

/// For 16-bit elements, which those can also transpose.
static void addMatrixCopies(Target &target, bool writes) {
  CopyAtom columns = plainCopy(writes, 16, 32, 8);
  columns.exchange = CopyAtom::Exchange::Transposed;
  columns.adjacent = {{true, 2}, {true, 3}, {true, 4}};
  columns.addressing = {{false, 0}, {true, 0}, {true, 1}, {false, 1}, {false, 2}};
  target.copyAtoms.insert(target.copyAtoms.end(), {matrixCopy(writes, 2), columns});
}

static void addSparseCores(Target &target, ArrayRef<StringRef> inputs, SparseForm form) {
  for (StringRef input : inputs)
    target.matrixAtoms.push_back(sparseCore(input, input == "i8" ? "i32" : "f32", form));
}

/// What every chip has had since Ampere.
static Target describeCuda(StringRef name) {
  Target target;
  target.name = name;
  target.vendor = Target::Vendor::Nvidia;
  target.language = "CUDA";
  target.waveSize = 32;
  target.laneRegisters = 255;
  target.dynamicShared = target.predicatesLanes = target.hasPairArithmetic = true;
  target.asyncCopy = &kCpAsync;
  for (StringRef input : {"bf16", "f16", "tf32", "i8"})
    target.matrixAtoms.push_back(tensorCore(input, input == "i8" ? "i32" : "f32", false));
  target.matrixAtoms.push_back(outerProduct());
  for (bool writes : {false, true})
    for (int bytes : {1, 2, 4, 8, 16})
      target.copyAtoms.push_back(plainCopy(writes, bytes, 32, std::min(32, 128 / bytes)));
  addMatrixCopies(target, /*writes=*/false);
  return target;
}

/// A chip whose tensor cores are reached through `mma.sync` alone.
static Target describeAmpere(StringRef name, int computeUnits, int sharedKibibytes,
                             SparseForm sparse = SparseForm::Warp) {
  Target target = describeCuda(name);
  target.flags = "-O3 -std=c++20 -ffp-contract=fast-honor-pragmas --cuda-feature=+ptx80";
  target.preludes = {kPrelude};
  target.computeUnits = computeUnits;
  target.sharedBytes = sharedKibibytes << 10;
  // Both operands of a step pass through registers, beside the accumulator.
  target.stepBytes = 64;
  target.stages = 3;
  addSparseCores(target, {"bf16", "f16", "i8"}, sparse);
  for (int bytes : {1, 4})
    target.copyAtoms.push_back(matrixCopy(/*writes=*/false, bytes));
  return target;
}

/// One that also converts and multiplies 8-bit floats.
static Target describeAda(StringRef name, int computeUnits, SparseForm sparse) {
  Target target = describeAmpere(name, computeUnits, 99, sparse);
  target.flags = "-O3 -std=c++20 -ffp-contract=fast-honor-pragmas --cuda-feature=+ptx84";
  target.preludes = {kFp8, kPrelude};
  target.f8DotNoise = kF8DotNoise;
  for (StringRef input : {"f8e4m3", "f8e5m2"})
    target.matrixAtoms.push_back(tensorCore(input, "f32", false));
  addSparseCores(target, {"f8e4m3", "f8e5m2"}, sparse);
  return target;
}

Target describeSm80() { return describeAmpere("sm_80", 108, 163); }

Target describeSm86() { return describeAmpere("sm_86", 82, 99); }

Target describeSm89() { return describeAda("sm_89", 128, SparseForm::Warp); }

Target describeSm120a() {
  Target target = describeAda("sm_120a", 170, SparseForm::OrderedWarp);
  target.flags = "-O3 -std=c++20 -ffp-contract=fast-honor-pragmas --cuda-feature=+ptx87";
  constexpr StringLiteral microscaled[] = {"f8e4m3", "f8e5m2", "f4e2m1"};
  for (StringRef outer : microscaled)
    for (StringRef inner : microscaled)
      target.matrixAtoms.push_back(scaledCore(outer, inner));
  return target;
}

/// Assumed: three quarters of the H100's rated 450 GB/s, and the latency.
constexpr Links kNvLink{.bytes = 337, .latency = 1000, .isSwitched = true};

Target describeSm90a() {
  Target target = describeCuda("sm_90a");
  target.flags = "-O3 -std=c++20 -ffp-contract=fast-honor-pragmas --cuda-feature=+ptx80";
  // The first CUDA 12 drivers can load all else.
  for (StringRef prefix : {"wgmma_sparse", "add_vector"})
    target.callFlags.push_back({prefix, "--cuda-feature=+ptx82"});
  target.preludes = {kFp8, kPrelude, kHopper};
  target.computeUnits = 132;
  target.sharedBytes = 227 << 10;
  target.tma = &kTma;
  target.hasPrefetcher = true;
  target.callFlags.push_back({"PlannedMap", "--cuda-feature=+ptx83"});
  target.atomicWidth = 4;
  target.speeds = &kHopperSpeeds;
  target.links = kNvLink;
  target.f8DotNoise = kF8DotNoise;
  for (StringRef input : {"bf16", "f16", "tf32", "i8", "f8e4m3", "f8e5m2"})
    target.matrixAtoms.push_back(tensorCore(input, input == "i8" ? "i32" : "f32", true));
  target.matrixAtoms.push_back(splitCore());
  addSparseCores(target, {"bf16", "f16", "i8", "f8e4m3", "f8e5m2"}, SparseForm::Warpgroup);
  addMatrixCopies(target, /*writes=*/true);
  return target;
}

} // namespace hkc
