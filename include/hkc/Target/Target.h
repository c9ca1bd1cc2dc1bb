// A target is data. Passes ask which atoms it has, and never about its name.

#ifndef HKC_TARGET_TARGET_H
#define HKC_TARGET_TARGET_H

#include "hkc/Layout/Swizzle.h"
#include "hkc/Target/Atoms.h"

#include <vector>

namespace hkc {

struct Speeds;

/// The links between the GPUs of one host.
struct Links {
  /// Each way: the bytes that reach one peer in a nanosecond, and the nanoseconds that each takes.
  double bytes = 0, latency = 0;
  /// Whether a GPU reaches all its peers through one port, whose bandwidth they share.
  bool isSwitched = false;
};

struct Target {
  /// A producer has a wave on each SIMD.
  static constexpr int kProducerWaves = 4;

  enum class Vendor : uint8_t { Amd, Nvidia };

  llvm::StringRef name;
  Vendor vendor = Vendor::Amd;
  /// The chips that the simulator has a model of. The first is the default.
  std::vector<llvm::StringRef> chips;
  /// One target is taken where a command names none.
  bool isDefault = false;
  /// Whether `f8` means `f8e4m3fnuz` or `f8e4m3`.
  bool f8IsFnuz = false;
  /// The relative error of a dot of 8-bit floats, where tensor cores accumulate in fewer bits.
  double f8DotNoise = 0;
  /// "HIP" or "CUDA".
  llvm::StringRef language;
  /// What Clang needs to compile the emitted source as hkc does.
  llvm::StringRef flags;
  /// A flag that follows those only if the source calls a function whose name has this prefix.
  struct CallFlag {
    llvm::StringRef prefix, flag;
  };
  std::vector<CallFlag> callFlags;
  /// What the emitted code calls, beyond the prelude that targets share or in place of its parts.
  std::vector<llvm::StringRef> preludes;
  int waveSize = 0, chiplets = 1, computeUnits = 0, sharedBytes = 0;
  /// How far the constant offset of a shared-memory instruction reaches.
  int64_t sharedReach = 1 << 23;
  /// A compute unit's SIMDs, and the registers that each has for a lane of all its waves.
  int simds = 4, simdRegisters = 512;
  /// The most that one lane may have, and how many of those every instruction can use.
  int laneRegisters = 0, ordinaryRegisters = 256;
  /// Shared memory is requested by the launch, not declared in the code.
  bool dynamicShared = false;
  /// Where a GEMM's search starts: the bytes of each row in one step along k, which are a whole
  /// cache line unless registers cannot hold such operands, and the stages.
  int stepBytes = 128, stages = 2;
  /// A lane can sit out one instruction at no cost.
  bool predicatesLanes = false;

  /// A worker of a persistent kernel gains from a wave that prefetches its streams to L2.
  bool hasPrefetcher = false;

  /// One instruction adds or multiplies two pairs of `bf16`.
  bool hasPairArithmetic = false;
  /// How many `f32` one atomic can add.
  int atomicWidth = 1;
  /// For the cost model. Without them, the scheduler takes the largest tiles that fit.
  const Speeds *speeds = nullptr;
  Links links;

  std::vector<MatrixAtom> matrixAtoms;
  /// Between shared memory and registers.
  std::vector<CopyAtom> copyAtoms;
  /// Each of these is null where the chip has none.
  const DescriptorAtom *descriptors = nullptr;
  const AsyncCopyAtom *asyncCopy = nullptr;
  /// Moves whole boxes of a tensor, and signals barriers in shared memory.
  const Atom *tma = nullptr;
  /// A barrier that matches arrivals wherever they are in the code, so waves can run staggered.
  const Atom *staggeredBarrier = nullptr;

  bool has(const Atom &atom) const;
  /// Whether a loop can follow `overlap = pingpong`, and `overlap = producer`.
  bool hasPingPong() const { return tma || staggeredBarrier; }
  bool hasProducer() const { return tma || (staggeredBarrier && asyncCopy); }
  /// Where nothing staggers one workgroup's waves, two small workgroups fill each other's gaps, and
  /// the assembler mixes a chain's dots with the work around them.
  bool prefersPairs() const { return asyncCopy && !hasPingPong(); }
  bool copiesInOrder() const { return asyncCopy && asyncCopy->landsInOrder; }
  /// The registers that each lane may use in a workgroup of `waves`.
  int registerBudget(int waves) const {
    return std::min(laneRegisters, simdRegisters / ((waves + simds - 1) / simds));
  }
  int maxWaves() const { return 1024 / waveSize; }
};

/// Every target, in the order that messages list them.
llvm::ArrayRef<Target> allTargets();

/// The target with this name, or null.
const Target *findTarget(llvm::StringRef name);

} // namespace hkc

#endif
