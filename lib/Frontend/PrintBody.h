// Prints the statements of one kernel, program or function.

#ifndef HKC_FRONTEND_PRINTBODY_H
#define HKC_FRONTEND_PRINTBODY_H

#include "Spelling.h"

namespace hkc::frontend {

class BodyPrinter {
public:
  /// `passes` says whether a call must give an input, or the callee's shapes determine it.
  BodyPrinter(Speller &spell, tile::KernelOp kernel,
              llvm::function_ref<bool(tile::CallOp, unsigned)> passes)
      : spell(spell), kernel(kernel), passes(passes) {}

  /// The lines are not indented.
  mlir::LogicalResult printBlock(mlir::Block &block);

  std::string text;

private:
  void line(const llvm::Twine &statement) { text += (statement + "\n").str(); }
  mlir::LogicalResult print(mlir::Operation *op);
  bool staysInline(mlir::Operation *op);
  void printValue(mlir::Operation *op);
  mlir::LogicalResult printAxis(tile::AxisOp axis);
  std::string rangeOf(mlir::Value index, mlir::Value lower, mlir::Value upper, mlir::Value step,
                      llvm::StringRef name);
  mlir::LogicalResult printGrid(tile::GridOp grid);
  mlir::LogicalResult printFor(mlir::scf::ForOp loop);
  mlir::LogicalResult printWhile(mlir::scf::WhileOp loop);
  mlir::LogicalResult printIf(mlir::scf::IfOp branch);
  /// Declares a `var` for each of `values`, which start as `starts` or else as zero.
  void declareVariables(mlir::ValueRange values, mlir::ValueRange starts, mlir::ValueRange aliases);
  void assign(mlir::ValueRange variables, mlir::ValueRange values);
  std::string viewOf(tile::ViewOp view);
  void printCall(tile::CallOp call);

  Speller &spell;
  tile::KernelOp kernel;
  llvm::function_ref<bool(tile::CallOp, unsigned)> passes;
  /// The ops that a range has declared, and the size of each expression that is not named.
  llvm::DenseSet<mlir::Operation *> printed;
  llvm::DenseMap<mlir::Value, int> weights;
};

} // namespace hkc::frontend

#endif
