// What a kernel does, counted for any tile sizes: the input of the cost model.

#ifndef HKC_SCHEDULER_WORKLOAD_H
#define HKC_SCHEDULER_WORKLOAD_H

#include "hkc/Analysis/Splitting.h"

namespace hkc {

/// On a kernel that runs together with others, and whose workgroups stay: its share of the chip.
constexpr llvm::StringLiteral kShareOfChip = "tile.chip_share";

struct Workload {
  /// Nothing for a kernel that the model does not cover: one whose points must all be resident, or
  /// a task whose dots feed one another.
  static std::optional<Workload> of(Kernel kernel, const LoopSplit *split = nullptr);

  static constexpr int kNone = -1;
  /// Indices into `axes`.
  using Shape = llvm::SmallVector<int, 3>;

  struct Axis {
    mlir::StringAttr id;
    /// 0 if it is open.
    int64_t size = 0;
    /// Whether it tiles a range whose length the host can tell, so that a price can judge its size.
    bool isCounted = false;
    /// That length, if it is a constant.
    int64_t length = 0;
  };
  /// `factor` times one of `lengths`, if any.
  struct Length {
    double factor = 1;
    int index = kNone;
  };
  /// The steps of a loop, or of one of the grid's indices.
  struct Range {
    Length length;
    /// By the size of this axis, or else by `step`.
    int axis = kNone;
    double step = 1;
  };
  struct Access {
    /// An `Operand` has the loop's stages in shared memory. So may what a dot's loop decodes.
    enum Kind : uint8_t { Load, Operand, Store, Atomic };
    Kind kind = Load;
    Shape shape;
    /// The axis along which memory is adjacent, and the elements of a whole vector there.
    int along = kNone;
    int64_t vector = 1;
    double bytes = 0;
    /// An axis whose index is a quotient, and the divisor: a tile that divides it has one such
    /// element.
    int groupedAxis = kNone;
    int64_t group = 1;
    /// The terms of its indices that are loaded, or computed for each position.
    int gathered = 0;
    /// A load of what an earlier loop has read; an atomic whose addresses all points share.
    bool isRepeated = false;
    /// An atomic that a persistent workgroup makes once, for all its points.
    bool isCombined = false;
    /// An operand that a task's producer brings.
    bool isFed = false;
    /// Whether it reaches the copy of a tensor on some rank, which is mostly another.
    bool isRemote = false;
  };
  struct Dot {
    Shape result;
    int outer = kNone, inner = kNone;
    Shape summed;
    /// The atoms for its operands' type that read shared memory, and that do not; either may lack.
    const MatrixAtom *sharedAtom = nullptr, *registerAtom = nullptr;
    double bytes = 0;
    /// The side, if any, that takes half the bytes and half the time.
    int sparse = kNone;
    /// Of the outer and the inner operand: whether lanes work on it, or it is just loaded.
    std::array<bool, 2> isComputed{};
    /// In a task, the side of the one operand that is no constant, which may be narrow.
    int varying = kNone;
    /// Whether the outer one is decoded in pairs.
    bool isDecoded = false;
    /// Whether its result is a tile of its own, and not only added to another.
    bool isApart = false;
    /// Whether that tile is only added to an accumulator, perhaps times a factor.
    bool isPromoted = false;
    /// Whether another dot takes its result, or a function of it.
    bool feeds = false;
  };
  struct Reduction {
    Shape input, result;
    /// Threads keep their parts until the loop ends.
    bool isDeferred = false;
  };
  /// So much of something for each element of a tile.
  struct PerElement {
    Shape shape;
    double amount = 0;
  };
  /// The grid's body as one role runs it, or a loop's. The first has the grid's ranges. What is in
  /// a branch counts as if it always ran.
  struct Scope {
    bool isLoop() const { return parent != kNone; }

    int parent = kNone;
    llvm::SmallVector<Range, 1> ranges;
    /// Of a loop whose steps the grid's points take in turn: the range whose count it strides by.
    std::optional<Range> stride;
    /// Whether its remote accesses go to several ranks, and the loop that picks one, if any does.
    bool spreads = false;
    int peerLoop = kNone;
    /// Whether it waits for a flag.
    bool waits = false;
    /// If its steps can be shared among workgroups, how often they then run: twice for a scan.
    int passesIfSplit = 0;
    llvm::SmallVector<Access, 0> accesses;
    llvm::SmallVector<Dot, 0> dots;
    llvm::SmallVector<Reduction, 0> reductions;
    /// Instructions; bytes that are permuted through shared memory; bytes that the loop carries.
    llvm::SmallVector<PerElement, 0> instructions, exchanged, carried;
  };
  struct Wait {
    /// Where it stands, and the role's loops that have ended before it first passes.
    int scope = 0;
    llvm::SmallVector<int, 2> earlier;
    /// Whether each point has flags of its own. If not, it waits for all that its sources do.
    bool isOfPoint = false;
    /// The roles that signal those flags, as far as they come before its own in `order`.
    llvm::SmallVector<size_t, 1> sources;
  };
  /// A grid without roles has one.
  struct Role {
    /// Its part of the grid's body, and then its loops.
    llvm::SmallVector<int, 4> scopes;
    llvm::SmallVector<Wait, 0> waits;
    bool hasDots = false;
    /// Whether it moves data between ranks, and whether by loads.
    bool crossesLinks = false, fetches = false;
  };
  struct Tensor {
    llvm::SmallVector<Length> dims;
    /// For each element, once if it is read and once if it is written.
    double bytes = 0;
  };

  bool hasAtoms() const;
  bool isFed() const;
  /// The first scope that can be split, or null.
  const Scope *splitScope() const;
  /// The scope each pass of which makes one burst of a scope's stores to other ranks.
  int burstOf(int scope) const;
  /// The values of `lengths` for a large problem on a full host, for where sizes are not sampled.
  llvm::SmallVector<double, 4> nominalLengths() const;

  const Target *target = nullptr;
  /// A task's producer is its worker's, and brings only constants.
  bool isTask = false;
  /// The compute units that it gets.
  double units = 0;
  /// Beside other kernels, it has one workgroup on each of those.
  bool sharesChip = false;
  /// Whether any dot feeds another.
  bool isChained = false;
  /// Whether a lossy atom's steps are summed outside it.
  bool isPrecise = true;
  llvm::SmallVector<Axis, 0> axes;
  llvm::SmallVector<Scope, 0> scopes;
  llvm::SmallVector<Role, 1> roles;
  /// The roles, each after those that it waits for, unless they wait for each other.
  llvm::SmallVector<size_t, 1> order;
  llvm::SmallVector<Tensor, 0> tensors;
  /// Of a kernel that crosses links.
  Length ranks;
  /// The values that are known only at the launch, all computed from sizes and the number of ranks.
  llvm::SmallVector<mlir::Value> lengths;
};

} // namespace hkc

#endif
