// How a workgroup's tiles become one lane's fragments.
//
// A walker offers the ops of a block kernel, in order, to a set of patterns, and the one that
// matches adds to the wave kernel. Each op on tiles becomes an unrolled loop over the lane's
// registers. An elementwise value with one use, and any value made of positions alone, gets no
// loop: it is evaluated inside its user's. So a pattern reads on past its operands, and the old
// kernel stays whole until the end, which MLIR's own drivers would not allow.

#ifndef HKC_DISTRIBUTION_PATTERNS_H
#define HKC_DISTRIBUTION_PATTERNS_H

#include "hkc/Distribution/Addresses.h"

#include "mlir/IR/PatternMatch.h"

namespace mlir {
class PatternApplicator;
} // namespace mlir

namespace hkc {

class AtomLowerings;
class Walker;

/// What the patterns of one kernel share.
struct Parts {
  Kernel kernel;
  const Target &target;
  WaveBuilder &b;
  IndexAnalysis &index;
  Frame &frame;
  Fragments &fragments;
  Elements &elements;
  Addresses &addresses;
  AtomLowerings &atoms;
  Walker &walker;
};

/// A pattern that takes only some ops of its kind outranks the one that takes them all.
constexpr unsigned kGeneralPattern = 1, kSpecialPattern = 2;

template <class Op, unsigned Benefit = kGeneralPattern>
class WavePattern : public mlir::OpRewritePattern<Op>, protected Parts {
public:
  explicit WavePattern(const Parts &parts)
      : mlir::OpRewritePattern<Op>(parts.b.getContext(), Benefit), Parts(parts) {}

  virtual bool matches(Op) const { return true; }
  virtual void lower(Op op) const = 0;

  mlir::LogicalResult matchAndRewrite(Op op, mlir::PatternRewriter &) const final {
    if (!matches(op))
      return mlir::failure();
    lower(op);
    return mlir::success();
  }
};

/// Patterns that belong together, with what they share and what they add around other ops.
class Extension : protected Parts {
public:
  explicit Extension(const Parts &parts) : Parts(parts) {}
  virtual ~Extension() = default;

  virtual void addPatterns(mlir::RewritePatternSet &) {}
  virtual void before(mlir::Operation *) {}
  virtual void after(mlir::Operation *) {}
  /// Whether the current basic block must go on.
  virtual bool keepsBlockOpen() const { return false; }

protected:
  const Parts &parts() const { return *this; }

  /// Adds a pattern that calls a method of this object: on every op of a kind, or on some.
  template <class Own, class Op>
  void addMethod(mlir::RewritePatternSet &patterns, void (Own::*method)(Op),
                 std::type_identity_t<bool (*)(Op)> matches = nullptr) {
    struct Call : mlir::OpRewritePattern<Op> {
      Call(Own *own, void (Own::*method)(Op), bool (*matches)(Op))
          : mlir::OpRewritePattern<Op>(own->b.getContext(),
                                       matches ? kSpecialPattern : kGeneralPattern),
            own(own), method(method), matches(matches) {}

      mlir::LogicalResult matchAndRewrite(Op op, mlir::PatternRewriter &) const override {
        if (matches && !matches(op))
          return mlir::failure();
        (own->*method)(op);
        return mlir::success();
      }

      Own *own;
      void (Own::*method)(Op);
      bool (*matches)(Op);
    };
    patterns.add<Call>(static_cast<Own *>(this), method, matches);
  }
};

class Walker {
public:
  Walker(Kernel kernel, WaveBuilder &b, Fragments &fragments);

  /// Lowers the kernel. Fails, before it starts, if one of its ops has no pattern.
  mlir::LogicalResult run(mlir::RewritePatternSet patterns, llvm::ArrayRef<Extension *> extensions);
  void lowerBlock(mlir::Block &block);
  /// Whether the current basic block is about to be cut, which keeps LLVM's passes quick.
  bool isBlockFull() const { return blockLength >= longestBlock; }

private:
  Kernel kernel;
  WaveBuilder &b;
  Fragments &fragments;
  mlir::PatternApplicator *applicator = nullptr;
  llvm::ArrayRef<Extension *> extensions;
  /// About how many instructions the current basic block has, and at how many it is cut.
  int64_t blockLength = 0, longestBlock = 0;
};

} // namespace hkc

#endif
