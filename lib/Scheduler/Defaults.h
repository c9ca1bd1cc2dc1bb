// The choices that a kernel gets where its schedule is silent, and the way down from them.

#ifndef HKC_LIB_SCHEDULER_DEFAULTS_H
#define HKC_LIB_SCHEDULER_DEFAULTS_H

#include "hkc/Analysis/Dots.h"

namespace hkc {

class Defaults {
public:
  /// Starts from the largest that can pay, and works on a copy of the kernel.
  Defaults(Kernel original, ScheduleAttr asked);

  /// Starts from these tiles, waves, stages and shares instead, as far as they are given.
  void prefer(ScheduleAttr preferred);
  /// Makes every open size a power of two. False if they all are.
  bool roundUp();
  /// The present candidate. It keeps all that was asked.
  ScheduleAttr propose() const;
  /// Tells `explained` why that is as it is.
  void giveReasons(Kernel explained) const;
  /// Each takes one step that frees the resource, if there is one.
  bool freeShared();
  bool freeRegisters();
  /// Frees shared memory but keeps the tiles, and at least `least` stages.
  bool dropStage(int64_t least);

private:
  void sizeMatrices(const DotPlans &dots);
  void sizeOthers();
  /// Whether a dot's result alone fills the registers, along an axis that cannot be halved.
  bool hasWideAccumulator(int64_t waves) const;
  bool halveLargest(llvm::StringRef why);
  int64_t sizeOf(llvm::StringRef axis) const;
  int64_t chooseWaves() const;

  mlir::OwningOpRef<tile::KernelOp> copy;
  Kernel kernel;
  ScheduleAttr asked;
  /// What was asked of the grid, with shares if those were left open.
  GridAttr grid;
  bool choosesShares;
  /// The axes that are left to us, with their sizes and the least and most that make sense.
  struct Open {
    int64_t size = 1, least = 1, most = 1 << 16, weight = 1;
    /// Why it started as it did, and why it then changed.
    llvm::StringRef reason = "It stacks rows until the lanes have enough loads in flight.", change;
  };
  llvm::MapVector<llvm::StringRef, Open> open;
  /// The distinct sets of axes that tiles have.
  llvm::SetVector<llvm::ArrayRef<mlir::StringAttr>> shapes;
  int64_t mostStages = 0, stages = 0, preferredWaves = 0, waveFactor = 1;
  Overlap chosenOverlap = Overlap::Open;
  /// The most stages, and the present number, for a loop whose dots ping-pong joins.
  int64_t mostJoinedStages = 0, joinedStages = 0;
  /// Whether a tile that waves exchange in a loop could have a second slot, and whether it has.
  bool mayDouble = false, doubles = false;
};

/// Settles what `asked` leaves open, for a kernel whose sizes and waves are settled.
GridAttr chooseGrid(Kernel kernel, GridAttr asked);

} // namespace hkc

#endif
