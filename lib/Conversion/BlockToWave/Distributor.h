// Turns a workgroup's tiles into one lane's fragments.
//
// Each op on tiles becomes an unrolled loop over the lane's registers. An elementwise value with
// one use, and any value made of positions alone, gets no loop: it is evaluated inside its user's.

#ifndef HKC_LIB_CONVERSION_BLOCKTOWAVE_DISTRIBUTOR_H
#define HKC_LIB_CONVERSION_BLOCKTOWAVE_DISTRIBUTOR_H

#include "hkc/Analysis/Index.h"
#include "hkc/Dialect/Wave/Wave.h"
#include "hkc/Transforms/Expr.h"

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

/// About how many instructions a lane spends on an op.
int64_t instructionsFor(mlir::Operation *op);

class Distributor {
public:
  explicit Distributor(Kernel kernel);
  wave::KernelOp run();

private:
  using Weight = llvm::function_ref<int64_t(const Digit &)>;
  using Visit = llvm::function_ref<void(Point &)>;

  // Building blocks: Fragments.cpp.
  Expr expr(mlir::Value value) { return {b, value}; }
  Expr u32(int64_t value) { return {b, u32Type, value}; }
  Expr narrow(Expr value, mlir::Type type);
  Expr call(const llvm::Twine &callee, mlir::Type result, mlir::ValueRange inputs,
            bool pure = false);
  /// The type of `count` elements held together.
  mlir::Type vectorOf(mlir::Type element, int64_t count);
  mlir::Value variable(const llvm::Twine &name, mlir::Type type, int64_t count = 0);
  Expr get(mlir::Value variable, mlir::ValueRange indices = {});
  void set(mlir::Value value, mlir::Value variable, mlir::ValueRange indices = {});
  /// The sum of each digit's value times its weight; with `Xor`, their sum over F2.
  Expr project(llvm::ArrayRef<Counter> counters, Weight weight,
               tile::MapKind sum = tile::MapKind::Add);
  llvm::SmallVector<Counter, 2> threadCounters(const Layout &layout);
  void repeat(const Point &outer, llvm::ArrayRef<Digit> digits, llvm::StringRef name, Visit visit);
  /// Visits each register of a layout, or once for a scalar.
  void forEach(const Layout *layout, Visit visit);
  Expr registerAt(const Point &point, const Layout &layout);
  llvm::SmallVector<mlir::Value, 2> indicesAt(const Point &point, mlir::Value fragment,
                                              const Layout *layout);
  /// Registers for this lane's share of a value of `type`, or for a scalar.
  mlir::Value declare(mlir::Type type, const llvm::Twine &name);
  mlir::Value declareFor(mlir::Value value);
  /// Makes `fragment` stand for `value`.
  void bind(mlir::Value value, mlir::Value fragment);
  void assign(mlir::Value fragment, mlir::Type type, mlir::Value value);
  mlir::Value materialise(mlir::Value value);
  /// Packs the elements of `value` along `digits` into one vector; `unpack` is the reverse.
  mlir::Value pack(mlir::Value value, const Point &point, llvm::ArrayRef<Digit> digits);
  void unpack(mlir::Value data, mlir::Value result, mlir::Value fragment, const Point &point,
              llvm::ArrayRef<Digit> digits);
  /// The type that an element has in memory.
  mlir::Type storageOf(mlir::Type type);
  /// Whether this thread is the first that holds its elements.
  Expr isOwner(const Layout *layout);
  void onlyIf(Expr condition, llvm::function_ref<void()> body);

  // Elementwise values: Elements.cpp.
  Expr element(mlir::Value value, Point &point);
  Expr scalar(mlir::Value value);
  /// The parts of a position that come from the thread, and from the register.
  std::pair<Expr, Expr> position(llvm::StringRef axis, const Point &point);
  Expr evaluate(mlir::Operation *op, Point &point);
  Expr evaluateLive(block::LiveOp op, Point &point);
  Expr comparePositions(tile::MapOp op, Point &point);
  Expr uniformPart(const Affine &sum, mlir::Type type);
  Expr clampToInt32(Expr value, Interval range);
  void lowerElementwise(mlir::Operation *op);
  void lower(block::ConvertOp op);
  void reduceInto(mlir::Value fragment, block::ReduceOp op);
  void lower(block::ReduceOp op);

  // What most iterations skip: RarePaths.cpp.
  /// What is first computed as if some selections took their usual operands, and the op before
  /// which their condition is checked.
  struct Speculation {
    mlir::Value condition;
    /// Whether the check waits for the arithmetic that follows the selections.
    bool isLate = false;
    llvm::SetVector<mlir::Value> dependents;
    mlir::Operation *end = nullptr;
  };
  /// Whether `op` is a product that `scaleUnlessOne` can make in its first factor's registers.
  static bool isSkippable(mlir::Operation *op);
  void scaleUnlessOne(mlir::Operation *op);
  void speculate(tile::MapOp selection);
  void takeUsual(tile::MapOp selection);
  /// Computes the speculated values again where the guess was wrong.
  void checkGuess();

  // One element's arithmetic: Arithmetic.cpp.
  /// An element of `value`, made fit for that function.
  Expr operandOf(tile::MapKind kind, mlir::Value value, Expr element);
  /// A lane's own integer, made fit for sums and products in 64 bits.
  Expr hideBits(Expr value);
  /// Whether LLVM might find that elements of a float are constant zeros.
  bool mayFoldToZero(mlir::Value value, int depth = 0);
  /// `product + addend` with one rounding, or nothing if `product` is not evaluated on demand.
  Expr fuse(mlir::Value product, llvm::function_ref<Expr()> addend, Point &point);
  Expr computeFloat(tile::MapOp op, llvm::ArrayRef<Expr> inputs);
  /// A quotient or remainder of integers, which stand for the operands of `op`.
  Expr divide(tile::MapOp op, tile::MapKind kind, Expr dividend, Expr divisor);
  Expr compute(tile::MapOp op, llvm::MutableArrayRef<Expr> inputs);

  // Global memory: GlobalMemory.cpp.
  /// Where an access goes: an offset in elements, in a part that lanes share and one of their own.
  struct Address {
    Expr uniform, varying, uniformMask, mask;
    /// Neither part is negative where the masks hold.
    bool splits = true;
    /// Both parts are known to be even.
    bool even = false;
    /// What `varying` is the sum of: the offset of the lane's first register, and the rest.
    Expr threads, own;
  };
  bool usesDescriptor(mlir::Value tensor);
  Address locate(mlir::Value tensor, mlir::ValueRange indices, mlir::ValueRange masks, Point &point,
                 mlir::Type type);
  Expr toBytes(Expr elements, mlir::Value tensor);
  /// The leading arguments of the prelude's `buffer_...` or `global_...` functions.
  llvm::SmallVector<mlir::Value> reach(mlir::Value tensor, const Address &address, bool isLoad);
  void lower(block::LoadOp op);
  void lower(block::StoreOp op);
  void addThroughDescriptor(block::AtomicOp op);
  void lower(block::CopyOp op);

  // Atomics and other ranks: Ordering.cpp.
  mlir::Value world();
  void lower(tile::OnOp op);
  void appendToLog(block::AtomicOp op);
  void lower(block::AtomicOp op);
  void lower(tile::FenceOp op);
  void lower(block::MeetOp op);

  // Shared memory: SharedMemory.cpp.
  Expr baseOf(mlir::Value buffer);
  Expr swizzled(Expr offset, llvm::ArrayRef<uint32_t> swizzle);
  Expr sharedAddress(Expr base, const SharedLayout &shared, int bytes,
                     llvm::ArrayRef<Counter> threads, llvm::ArrayRef<Counter> registers);
  /// Moves the registers that `outer` does not count, between `value` and a buffer at `base`.
  void transfer(mlir::Value value, mlir::Value fragment, Expr base, const SharedLayout &shared,
                const Point &outer);
  void lower(block::WriteOp op);
  void lower(block::ReadOp op);
  void lower(block::GatherOp op);

  // Dots: MatrixUnits.cpp.
  void lower(block::DotOp op);
  void lower(block::FinishOp op);
  void lower(block::ClusterOp op);
  /// Whether something behind `op` needs the value, if only through results that are not yet built.
  bool isUsedAfter(mlir::Value value, mlir::Operation *op) const;
  /// Pins what has been computed since the last dot or wait, and is still needed at `op`.
  void pinResultsBefore(mlir::Operation *op);
  /// After a dot or a loop of dots, lets the results arrive where branches may come before a read.
  void settleDots(mlir::Operation *op);
  void waitForDots(block::FinishOp op);
  std::string select(const MatrixForm &form);
  void multiplyRegisters(block::DotOp op, const MatrixAtom &atom, mlir::Value sum);
  void multiplyShared(block::DotOp op, const MatrixAtom &atom, mlir::Value sum, bool fresh);

  // The copy engine and its roles: Roles.cpp.
  mlir::Value tensorMap(mlir::Value tensor, llvm::ArrayRef<llvm::StringRef> axes,
                        llvm::ArrayRef<Digit> box);
  /// A box's coordinates, in the order of its tensor map.
  llvm::SmallVector<mlir::Value> boxCorner(mlir::Value tensor, mlir::ValueRange indices,
                                           llvm::ArrayRef<llvm::StringRef> axes,
                                           llvm::ArrayRef<Counter> counters);
  void storeBoxes(block::StoreOp op);
  void lower(block::CopyBoxOp op);
  /// Roles that meet at the workgroup's barriers, and have no rings.
  void lowerInStep(block::RoleOp op);
  void lower(block::RoleOp op);
  void lower(block::AcquireOp op);
  void lower(block::ReleaseOp op);
  Expr ringBarriers(mlir::Value ring);

  // The kernel and its control flow: BlockToWave.cpp.
  mlir::Value addArgument(mlir::Type type, const llvm::Twine &name, llvm::StringRef kind,
                          mlir::Value parameter, llvm::ArrayRef<mlir::NamedAttribute> more = {});
  void addParameters();
  void lowerBlock(mlir::Block &block);
  void lowerOp(mlir::Operation *op);
  llvm::SmallVector<mlir::Value> declareAll(mlir::ValueRange values);
  void bindAll(mlir::ValueRange values, mlir::ValueRange variables);
  void assignAll(mlir::ValueRange variables, mlir::ValueRange values);
  void lower(mlir::scf::ForOp op);
  void lower(mlir::scf::IfOp op);
  void lower(mlir::scf::WhileOp op);
  int64_t numberOf(mlir::Value buffer);

  Kernel kernel;
  const Target &target;
  mlir::ImplicitLocOpBuilder b;
  IndexAnalysis index;
  mlir::Type u32Type, i32Type, u64Type, i64Type, boolType;
  wave::KernelOp result;
  llvm::SmallVector<mlir::Attribute> arguments;
  mlir::NamedAttrList helpers;
  Expr lane, wave;
  /// What stands for each scalar or tensor, each tile in registers, each stride, each ring's count.
  llvm::DenseMap<mlir::Value, mlir::Value> scalars, fragments, ringCounts;
  llvm::DenseMap<std::pair<mlir::Value, size_t>, mlir::Value> strides;
  /// How many ops are evaluated on demand behind each tile that has no registers.
  llvm::DenseMap<mlir::Value, int> depths;
  llvm::DenseMap<mlir::Operation *, int64_t> bufferNumbers;
  /// The 64-bit values that are built of what `hideBits` gave.
  llvm::DenseSet<mlir::Value> hidden;
  /// About how many instructions the current basic block has, and at how many it is cut.
  int64_t blockLength = 0, longestBlock = 0;
  Speculation guess;
  bool producing = false;
};

} // namespace hkc

#endif
