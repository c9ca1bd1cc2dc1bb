// Reverse mode: walks a formula backwards, and builds the gradient of each value behind it.
//
// A gradient may lack axes of its value, and is then the same along them.

#ifndef HKC_LIB_GRADIENT_SWEEP_H
#define HKC_LIB_GRADIENT_SWEEP_H

#include "Linearity.h"

namespace hkc::gradient {

/// On an effect of the forward pass, and on its copies, which are there only to be differentiated.
constexpr llvm::StringLiteral kForward = "tile.forward";
/// On a loop that runs a forward loop again, up to the step that its parent reverses.
constexpr llvm::StringLiteral kReplay = "tile.replay";

/// Where the gradient of a tensor's elements comes from, and where it goes. Either may be null. If
/// they are one, a store takes the gradient out of it.
struct Flow {
  mlir::Value seed, sum;
};

class Sweep {
public:
  Sweep(Kernel kernel, llvm::DenseMap<mlir::Value, Flow> flows);

  /// Appends to the grid's body, and ends in an `atomic_add` for each load.
  mlir::LogicalResult run();

private:
  using Value = mlir::Value;
  using Ops = llvm::SmallVector<mlir::Operation *>;

  /// Zero where `mask` is false, even if `value` is not finite there.
  struct Part {
    Value value, mask;
  };

  /// What belongs to one list of ops.
  struct Scope {
    Ops ops;
    llvm::DenseMap<Value, llvm::SmallVector<Part, 1>> parts;
    llvm::DenseMap<Value, Part> totals;
  };

  // Sweep.cpp
  void findActive(Values work);
  bool isActive(Value value) const { return active.contains(value) && isFloat(value); }
  mlir::LogicalResult reverse();
  mlir::LogicalResult reverse(mlir::Operation *op);
  /// Adds to the gradient of `value`, summing over the axes that only `over` has.
  void add(Value value, Part part, mlir::Type over);
  Part take(Value value);
  Value unmask(Part part);
  /// With every axis of `value`, and zero if it has none.
  Value takeWhole(Value value);
  Value zeroFor(Value value);
  mlir::LogicalResult reverseEffect(mlir::Operation *op);
  /// Differentiates the ops that `build` makes, apart from all others. It gives their results,
  /// which have the gradients `seeds`. This gives those of `inputs`.
  mlir::FailureOr<Values> nest(llvm::function_ref<Values()> build, mlir::ValueRange seeds,
                               mlir::ValueRange inputs);

  // Rules.cpp
  mlir::LogicalResult reverseMap(tile::MapOp map, Part part);
  void reverseProduct(tile::MapOp map, Part part);
  Value sumWithGradient(Value value, Value factor, int depth = 0);
  Value slopeOf(tile::MapOp map, Expr gradient);
  void reverseDot(tile::DotOp dot, Value gradient);
  void reverseExtreme(tile::ReduceOp reduce, Value gradient);
  void reverseReindex(tile::ReindexOp op, Value gradient);
  mlir::LogicalResult reverseExtern(tile::ExternOp call, Value gradient);

  // Control.cpp
  mlir::LogicalResult reverseScan(tile::ScanOp scan);
  mlir::LogicalResult reverseFor(mlir::scf::ForOp loop);
  mlir::LogicalResult reverseIf(mlir::scf::IfOp branch);
  Values inlined(mlir::Block &block, mlir::ValueRange arguments);

  Kernel kernel;
  llvm::DenseMap<Value, Flow> flows;
  tile::Builder b;
  /// The floats that depend on a wanted tensor, and the integers that hold such a float's bits.
  llvm::DenseSet<Value> active;
  Scope scope;
};

/// Whether a loop over such an axis is worth avoiding.
bool isLong(Kernel kernel, mlir::StringAttr axis);

/// Has each replay that is still needed load its state from checkpoints, where they can be sized.
void addCheckpoints(Kernel kernel);

} // namespace hkc::gradient

#endif
