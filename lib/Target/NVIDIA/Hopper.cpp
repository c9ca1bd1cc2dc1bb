// Hopper (sm_90a).

#include "../Targets.h"
#include "Atoms.h"

using namespace llvm;
using namespace hkc::nvidia;

namespace hkc {

static const char kPrelude[] =
#include "NVIDIA/Prelude.h.inc"
#include "NVIDIA/Tasks.h.inc"
    ;

Target describeSm90a() {
  Target target;
  target.name = "sm_90a";
  target.vendor = Target::Vendor::Nvidia;
  // WGMMA accumulates them in about 14 bits.
  target.f8DotNoise = 0x1p-8;
  target.language = "CUDA";
  target.flags = "-O3 -std=c++20 -ffp-contract=fast-honor-pragmas --cuda-feature=+ptx82";
  target.preludes = {kPrelude};
  target.waveSize = 32;
  target.computeUnits = 132;
  target.sharedBytes = 227 << 10;
  target.laneRegisters = 255;
  target.dynamicShared = target.predicatesLanes = true;
  target.asyncCopy = &kCpAsync;
  target.tma = &kTma;
  for (bool warpgroup : {false, true}) {
    target.matrixAtoms.push_back(tensorCore("bf16", "f32", warpgroup));
    target.matrixAtoms.push_back(tensorCore("f16", "f32", warpgroup));
  }
  target.matrixAtoms.push_back(tensorCore("i8", "i32", false));
  target.matrixAtoms.push_back(tensorCore("f8e4m3", "f32", true));
  target.matrixAtoms.push_back(tensorCore("f8e5m2", "f32", true));
  for (StringRef input : {"bf16", "f16", "i8", "f8e4m3", "f8e5m2"})
    target.matrixAtoms.push_back(sparseCore(input, input == "i8" ? "i32" : "f32"));

  for (bool writes : {false, true}) {
    for (int bytes : {1, 2, 4, 8, 16})
      target.copyAtoms.push_back(plainCopy(writes, bytes, 32, std::min(32, 128 / bytes)));
    // Four 8 x 8 matrices; each lane gives the address of one row.
    CopyAtom rows = plainCopy(writes, 16, 32, 8), columns = rows;
    rows.exchange = CopyAtom::Exchange::Matrices;
    rows.adjacent = {{false, 0}, {true, 0}, {true, 1}};
    rows.addressing = {{true, 2}, {true, 3}, {true, 4}, {false, 1}, {false, 2}};
    columns.exchange = CopyAtom::Exchange::Transposed;
    columns.adjacent = {{true, 2}, {true, 3}, {true, 4}};
    columns.addressing = {{false, 0}, {true, 0}, {true, 1}, {false, 1}, {false, 2}};
    target.copyAtoms.insert(target.copyAtoms.end(), {rows, columns});
  }
  return target;
}

} // namespace hkc
