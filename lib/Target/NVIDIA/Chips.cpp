// NVIDIA's chips.

#include "../Targets.h"
#include "Atoms.h"
#include "Speeds.h"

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

/// `ldmatrix` or `stmatrix`, of four 8 x 8 matrices; each lane gives the address of one row.
static void addMatrixCopies(Target &target, bool writes) {
  CopyAtom rows = plainCopy(writes, 16, 32, 8), columns = rows;
  rows.exchange = CopyAtom::Exchange::Matrices;
  rows.adjacent = {{false, 0}, {true, 0}, {true, 1}};
  rows.addressing = {{true, 2}, {true, 3}, {true, 4}, {false, 1}, {false, 2}};
  columns.exchange = CopyAtom::Exchange::Transposed;
  columns.adjacent = {{true, 2}, {true, 3}, {true, 4}};
  columns.addressing = {{false, 0}, {true, 0}, {true, 1}, {false, 1}, {false, 2}};
  target.copyAtoms.insert(target.copyAtoms.end(), {rows, columns});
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
static Target describeAmpere(StringRef name, int computeUnits, int sharedKibibytes) {
  Target target = describeCuda(name);
  target.flags = "-O3 -std=c++20 -ffp-contract=fast-honor-pragmas --cuda-feature=+ptx80";
  target.preludes = {kPrelude};
  target.computeUnits = computeUnits;
  target.sharedBytes = sharedKibibytes << 10;
  // Both operands of a step pass through registers, beside the accumulator.
  target.stepBytes = 64;
  target.stages = 3;
  return target;
}

/// One that also converts and multiplies 8-bit floats.
static Target describeAda(StringRef name, int computeUnits) {
  Target target = describeAmpere(name, computeUnits, 99);
  target.flags = "-O3 -std=c++20 -ffp-contract=fast-honor-pragmas --cuda-feature=+ptx84";
  target.preludes = {kFp8, kPrelude};
  target.f8DotNoise = kF8DotNoise;
  for (StringRef input : {"f8e4m3", "f8e5m2"})
    target.matrixAtoms.push_back(tensorCore(input, "f32", false));
  return target;
}

Target describeSm80() { return describeAmpere("sm_80", 108, 163); }

Target describeSm86() { return describeAmpere("sm_86", 82, 99); }

Target describeSm89() { return describeAda("sm_89", 128); }

Target describeSm120a() {
  Target target = describeAda("sm_120a", 170);
  target.flags = "-O3 -std=c++20 -ffp-contract=fast-honor-pragmas --cuda-feature=+ptx87";
  return target;
}

Target describeSm90a() {
  Target target = describeCuda("sm_90a");
  target.flags = "-O3 -std=c++20 -ffp-contract=fast-honor-pragmas --cuda-feature=+ptx82";
  target.preludes = {kFp8, kPrelude, kHopper};
  target.computeUnits = 132;
  target.sharedBytes = 227 << 10;
  target.tma = &kTma;
  target.hasPrefetcher = true;
  target.atomicWidth = 4;
  target.speeds = &kHopperSpeeds;
  target.f8DotNoise = kF8DotNoise;
  for (StringRef input : {"bf16", "f16", "tf32", "i8", "f8e4m3", "f8e5m2"})
    target.matrixAtoms.push_back(tensorCore(input, input == "i8" ? "i32" : "f32", true));
  target.matrixAtoms.push_back(splitCore());
  for (StringRef input : {"bf16", "f16", "i8", "f8e4m3", "f8e5m2"})
    target.matrixAtoms.push_back(sparseCore(input, input == "i8" ? "i32" : "f32"));
  addMatrixCopies(target, /*writes=*/true);
  return target;
}

} // namespace hkc
