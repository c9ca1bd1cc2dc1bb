// The values of all formulas of a program. Equal computations are one value, and none ever changes,
// so a merge can be tried and forgotten.

#ifndef HKC_LIB_FUSION_GRAPH_H
#define HKC_LIB_FUSION_GRAPH_H

#include "hkc/Loops/Axes.h"

namespace hkc::fusion {

using namespace loops;

class Graph {
public:
  explicit Graph(mlir::Operation *program) : b(program->getLoc(), program->getContext()) {
    b.setInsertionPointToEnd(&block);
  }

  mlir::Value map(tile::MapKind kind, mlir::ValueRange inputs) {
    return intern(b.map(kind, inputs));
  }
  mlir::Value integer(int64_t number) { return intern(b.integer(number)); }
  mlir::Value zero(mlir::Type element) { return intern(b.constant(0, element)); }
  /// A scalar or a tensor of the program.
  mlir::Value import(mlir::Value value);
  /// The op at its own place in the program, or a parameter.
  bool isLeaf(mlir::Value value) const { return value.getParentBlock() != &block; }

  /// A new axis over `0..extent`. The name is what source would call it.
  mlir::Value addVariable(llvm::StringRef name, mlir::Value extent);
  mlir::Value variable(mlir::Attribute axis) const { return variables.at(axis); }

  /// `op` on other operands, which cross these axes.
  Values copy(mlir::Operation *op, mlir::ValueRange operands,
              llvm::ArrayRef<mlir::StringAttr> axes);

private:
  /// Gives an older value that is the same, if there is one.
  mlir::Value intern(mlir::Value value);

  mlir::Block block;
  tile::Builder b;
  llvm::DenseMap<uint64_t, llvm::SmallVector<mlir::Operation *, 1>> known;
  llvm::DenseMap<mlir::Attribute, mlir::Value> variables;
  llvm::DenseMap<mlir::Value, mlir::Value> imported;
};

/// Builds `op` on operands whose axes may differ from its own, and infers the results' axes.
Values rebuild(tile::Builder &b, mlir::Operation *op, mlir::ValueRange operands,
               llvm::ArrayRef<mlir::StringAttr> crossed);

inline bool isVariable(mlir::Value value) { return bool(value.getDefiningOp<tile::AxisOp>()); }
inline mlir::Value extentOf(mlir::Value variable) {
  return variable.getDefiningOp()->getOperand(1);
}
inline mlir::StringAttr axisOf(mlir::Value variable) { return axesOf(variable).front(); }

/// Computes values again, with some of what they come from replaced.
class Substitution {
public:
  explicit Substitution(Graph &graph) : graph(graph) {}
  /// What an op crosses may only be replaced by another variable.
  void replace(mlir::Value old, mlir::Value by) { values[old] = by; }
  bool replaces(mlir::Value old) const { return values.contains(old); }
  mlir::Value operator()(mlir::Value value);

private:
  Graph &graph;
  llvm::DenseMap<mlir::Value, mlir::Value> values;
};

} // namespace hkc::fusion

#endif
