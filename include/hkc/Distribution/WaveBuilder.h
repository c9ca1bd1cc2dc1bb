// Builds what one lane executes: variables, and unrolled loops over the digits of a layout.

#ifndef HKC_DISTRIBUTION_WAVEBUILDER_H
#define HKC_DISTRIBUTION_WAVEBUILDER_H

#include "hkc/Dialect/Wave/Wave.h"
#include "hkc/Transforms/Expr.h"

#include "llvm/ADT/MapVector.h"

namespace hkc {

/// A number that counts through some digits, lowest first.
struct Counter {
  Expr value;
  Digits digits;
};

/// One element of this lane's share of a tile.
struct Point {
  /// Null for a scalar.
  const Layout *layout = nullptr;
  llvm::SmallVector<Counter, 3> registers;
  /// A swizzle that was moved to the source of a copy: the bits to flip along one axis.
  llvm::StringRef flippedAxis;
  Expr flips;
  llvm::SmallMapVector<mlir::Value, Expr, 1> known;

  /// The point with further digits counted by `value`.
  Point with(Expr value, llvm::ArrayRef<Digit> digits) const;
};

/// The type of `count` elements held together.
mlir::Type vectorOf(mlir::Type element, int64_t count);
/// The type that an element has in memory.
mlir::Type storageOf(mlir::Type type);

class WaveBuilder : public mlir::ImplicitLocOpBuilder {
public:
  using Weight = llvm::function_ref<int64_t(const Digit &)>;
  using Visit = llvm::function_ref<void(Point &)>;

  using ImplicitLocOpBuilder::ImplicitLocOpBuilder;

  Expr expr(mlir::Value value) { return {*this, value}; }
  Expr u32(int64_t value) { return {*this, u32Type, value}; }
  Expr boolean(bool value) { return {*this, boolType, value}; }
  /// Builds an op that has one result, of `type`.
  template <class Op, class... Arguments>
  Expr make(mlir::Type type, Arguments... arguments) {
    return expr(Op::create(*this, type, arguments...));
  }
  /// The result has the type of the last input.
  Expr math(wave::MathKind kind, llvm::ArrayRef<Expr> inputs, bool uniform = false);
  Expr narrow(Expr value, mlir::Type type);
  /// The same `ui32`, which LLVM cannot tell from a new one.
  Expr afresh(Expr value);
  void pin(mlir::Value variable, wave::PinKind kind = wave::PinKind::Values);

  mlir::Value variable(const llvm::Twine &name, mlir::Type type, int64_t count = 0);
  Expr get(mlir::Value variable, mlir::ValueRange indices = {});
  void set(mlir::Value value, mlir::Value variable, mlir::ValueRange indices = {});

  /// The sum of each digit's value times its weight; with `Xor`, their sum over F2.
  Expr project(llvm::ArrayRef<Counter> counters, Weight weight,
               tile::MapKind sum = tile::MapKind::Add);
  /// The index, made of `digits`, that the counters stand at.
  Expr placeIn(llvm::ArrayRef<Digit> digits, llvm::ArrayRef<Counter> counters);
  void repeat(const Point &outer, llvm::ArrayRef<Digit> digits, llvm::StringRef name, Visit visit);
  /// Visits each register of a layout, or once for a scalar.
  void forEach(const Layout *layout, Visit visit);
  void onlyIf(Expr condition, llvm::function_ref<void()> body);

  const mlir::Type u32Type = getIntegerType(32, false), i32Type = getI32Type(),
                   u64Type = getIntegerType(64, false), i64Type = getI64Type(),
                   boolType = getI1Type();
};

} // namespace hkc

#endif
