// The back end as one call: a kernel in the tile dialect becomes source and a way to launch it.

#ifndef HKC_PIPELINE_LOWERING_H
#define HKC_PIPELINE_LOWERING_H

#include "hkc/Analysis/Facts.h"
#include "hkc/Pipeline/Hooks.h"

#include <map>
#include <string>
#include <vector>

namespace hkc {

/// One argument of the emitted kernel, placed at its natural alignment.
struct KernelArgument {
  enum class Kind : uint8_t {
    Pointer,    ///< The address of tensor `parameter`.
    Stride,     ///< `i64`: the stride of its dimension `dim`, in elements.
    Value,      ///< The scalar or size `parameter`, in its own type; `bool` and 4 bits take a byte.
    Workgroups, ///< `u32`: how many workgroups were launched.
    TensorMap,  ///< A tiled CUtensorMap of `parameter`: no interleave, zero fill, 64-byte aligned.
    World,      ///< The address of this rank's `WorldBlock`, which hkc/Bundle/World.h defines.
    Duties,     ///< `u64`: word `dim` of the launch's `Duties`, from the same header.
    Bound,      ///< `i64`: by `dim % 3`, the lower bound, upper bound or step of range `dim / 3`.
  };
  Kind kind = Kind::Pointer;
  std::string parameter;
  int dim = 0;
  /// For a tensor map, innermost first: the tensor's dimensions, and the box's extent along each.
  std::vector<int> mapDims, box;
  /// For a tensor map: 0, 32, 64 or 128.
  int swizzleBytes = 0;
};

struct LoweredKernel {
  /// Header-free HIP or CUDA, with one `extern "C"` kernel. Compile with -O3 -std=c++20.
  std::string source;
  /// What Clang needs for it after the target's flags, each behind a space.
  std::string flags;
  /// The position in `.tile` source behind each line of `source` (line 1 first); may be unknown.
  std::vector<mlir::Location> lines;
  std::string symbol;
  std::vector<KernelArgument> arguments;
  int threads = 0;
  /// Shared memory in all, and the part that the launch must ask for.
  int sharedBytes = 0, dynamicSharedBytes = 0;
  /// The launch is one-dimensional. Unless `loops`, it has one workgroup for each point of the
  /// grid. Otherwise any positive number is right, and where `workgroupsPerUnit` is not 0, that
  /// many for each compute unit is best.
  bool loops = false;
  int workgroupsPerUnit = 0;
  /// Whether all launched workgroups must be resident at once, and whether all points must.
  bool resident = false, pointsResident = false;
  int roles = 1;
  bool reachesPeers = false;
  /// The size of every axis, by id: what `tile.size` gives.
  std::map<std::string, int64_t> tileSizes;
  /// Every choice made, one directive to a line.
  std::string schedule;
  /// The `#hkc.schedule` that the pipeline carried out.
  mlir::Attribute settled;
  struct Buffer {
    std::string name;
    int slots = 1, slotBytes = 0;
  };
  std::vector<Buffer> buffers;
};

struct LoweringOptions {
  std::string target;
  Facts facts;
  /// The emitted kernel's name; the kernel's own if empty.
  std::string symbol;
  /// Put into the source before the kernel: the definitions that `tile.extern` calls.
  std::string externSource;
  /// How many of the largest default schedules to pass over, when they turned out to spill.
  int shrink = 0;
  PipelineHooks hooks;
};

/// Lowers a copy of `kernel`, which `tile-expand` has been run on. Errors are MLIR diagnostics.
mlir::FailureOr<LoweredKernel> lowerKernel(tile::KernelOp kernel, const LoweringOptions &options);

} // namespace hkc

#endif
