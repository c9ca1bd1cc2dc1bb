// The wave kernel that is being built: its arguments, and which thread runs it.

#ifndef HKC_DISTRIBUTION_FRAME_H
#define HKC_DISTRIBUTION_FRAME_H

#include "hkc/Analysis/Kernel.h"
#include "hkc/Distribution/WaveBuilder.h"

namespace hkc {

class Frame {
public:
  /// Builds the new kernel with the arguments that stand for parameters, and enters it.
  Frame(Kernel kernel, WaveBuilder &b);

  /// The argument of this description, which is added if it is new.
  mlir::Value argument(mlir::Type type, const llvm::Twine &name, wave::ArgumentKind kind,
                       mlir::Value parameter = {}, int64_t dim = 0);
  mlir::Value world();
  /// Makes room in the workgroup for a producer's waves.
  void addProducer(int64_t occupancy = 1);

  llvm::SmallVector<Counter, 2> threadCounters(const Layout &layout) const;
  /// Whether this thread is the first that holds its elements.
  Expr isOwner(const Layout *layout) const;
  /// The parts of a position that come from the thread, and from the register.
  std::pair<Expr, Expr> position(llvm::StringRef axis, const Point &point);

  wave::KernelOp result;
  Expr lane, wave;
  /// The argument for each of the old kernel's, and for each stride that is not known to be 1.
  llvm::SmallVector<mlir::Value> parameters;
  llvm::DenseMap<std::pair<mlir::Value, size_t>, mlir::Value> strides;

private:
  void addParameter(mlir::Value parameter);

  Kernel kernel;
  WaveBuilder &b;
};

} // namespace hkc

#endif
