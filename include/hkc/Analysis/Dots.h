// Which dots can run on the matrix units, and which way round.

#ifndef HKC_ANALYSIS_DOTS_H
#define HKC_ANALYSIS_DOTS_H

#include "hkc/Analysis/Kernel.h"

#include "llvm/ADT/MapVector.h"

namespace hkc {

struct DotPlan {
  /// The axes that the atom's own stand for. Other axes of the operands only repeat it.
  llvm::StringRef outerAxis, innerAxis, sumAxis;
  bool lhsIsOuter = true;
  /// The type that both operands convert to, exactly. Scaled ones keep theirs, and this is the
  /// wider.
  mlir::Type input;
  /// The shallowest atom of the family that was chosen.
  const MatrixAtom *atom = nullptr;
};

struct DotPlans {
  llvm::MapVector<mlir::Operation *, DotPlan> plans;
  /// Some result is summed or reduced along its inner axis, so waves should not split that axis.
  bool chained = false;
};

/// Plans every `tile.dot` that suits the matrix units. An axis whose size is open counts as large,
/// and so does the number of waves.
DotPlans planDots(Kernel kernel);

/// Whether lanes decode an operand two at a time, from integers of four bits.
bool isDecoded(const Target &target, mlir::Value operand);
/// Up to this inner extent, decoding is most of the work. It is quicker where the unit takes both
/// operands from registers, since the sum may then be in any order.
constexpr int64_t kWidestBesideDecoded = 32;

/// How many loads a tile of `size` takes of what `group` neighbours share, such as a block's scale;
/// 0 if each position loads its own.
int64_t groupsIn(int64_t size, int64_t group);

/// What `value` is with its low bits cleared as in TF32, or null.
mlir::Value untruncated(mlir::Value value);

/// The atom of the plan's family with the longest sum that divides `sumExtent`.
const MatrixAtom &deepestAtom(const Target &target, const DotPlan &plan, int64_t sumExtent);

/// The shortest step along the sum. Lanes that multiply for themselves each hold a step of their
/// rows and columns, so theirs is also the longest.
int64_t leastSum(const MatrixAtom &atom);

/// Whether the atom has just so many columns, and those are fewer than any has rows. A side of this
/// size becomes the inner axis, and needs no padding.
bool isNarrow(const MatrixAtom &atom, int64_t size);
inline bool isOnLanes(const MatrixAtom &atom) { return atom.unit->isLanes; }

/// How many of `waves` each take a part of the sum, in a loop that only adds a dot's `results` to
/// an accumulator, where the step has room for `parts`. They share no operand, so they read the
/// least; but at the end each reads the others' results, so those must be few.
int64_t wavesAlongSum(const Target &target, int64_t waves, int64_t results, int64_t parts);

/// Whether each step's product is added to a running sum outside the unit, to keep its precision.
bool sumsApart(Kernel kernel, const MatrixAtom &atom);

/// Whether the only use of a dot's result is as the sum of a like dot, which need not wait for it.
bool isContinued(block::DotOp dot);

/// The op by which lanes add a dot's result, perhaps times a factor, to what the dot's loop
/// carries. Null if anything else becomes of that result.
tile::MapOp promotionOf(mlir::Operation *dot);
/// A product that has this many elements in a lane is promoted in slices.
constexpr int64_t kLeastSliced = 128;
/// The digits along which a lane's share of a result repeats the atom down the outer axis.
Digits slicesOf(block::DotOp dot, const MatrixAtom &atom);

const MatrixAtom *findAtom(const Target &target, llvm::StringRef name);

/// Calls `visit` on each op that uses `value`, or an elementwise function of it, across loops too.
void forEachConsumer(mlir::Value value, llvm::function_ref<void(mlir::Operation *)> visit);

} // namespace hkc

#endif
