// Makes edges explicit: axes become positions, and liveness and bounds become masks.

#include "hkc/Analysis/Atomics.h"
#include "hkc/Analysis/Dots.h"
#include "hkc/Analysis/Index.h"
#include "hkc/Analysis/Ordering.h"
#include "hkc/Analysis/Scales.h"
#include "hkc/Analysis/Sparse.h"
#include "hkc/Conversion/Passes.h"
#include "hkc/Transforms/Expr.h"
#include "hkc/Transforms/KernelPass.h"

#include <numeric>

using namespace mlir;
using hkc::tile::MapKind;

namespace hkc {

#define GEN_PASS_DEF_CONVERTTILETOBLOCKPASS
#include "hkc/Conversion/Passes.h.inc"
namespace {

/// A tile of up to this size is shared whole, once, if more than this many of its rows are read.
constexpr int64_t kSmallTableBytes = 16 << 10, kFewRows = 4;

struct Axis {
  Value begin, limit, position, coordinates;
  /// Null where every position is live.
  Value live;
};

/// The part of a load, store or atomic that says where it goes.
struct Access {
  SmallVector<Value> masks;
  StringRef along;
  int64_t width = 1;
  SmallVector<StringRef> overhangs;
};

class Lowering {
public:
  explicit Lowering(Kernel kernel)
      : kernel(kernel), b(kernel->getLoc(), kernel->getContext()), dots(planDots(kernel)),
        stored(kernel, dots), index(kernel) {}

  void run() {
    SmallVector<Operation *> ops;
    kernel->walk([&](Operation *op) { ops.push_back(op); });
    // Old ops stay until the end, so that the analysis never sees an address used twice.
    SmallVector<Operation *> replaced;
    for (Operation *op : ops) {
      b.setInsertionPoint(op);
      b.setLoc(withName(op->getLoc(), {}));
      TypeSwitch<Operation *>(op)
          .Case<tile::AxisOp, tile::LoadOp, tile::StoreOp, tile::AtomicOp, tile::ReduceOp,
                tile::DotOp, tile::ReindexOp, tile::ScanOp>([&](auto typed) {
            if (Value result = lower(typed))
              op->getResult(0).replaceAllUsesWith(result);
            replaced.push_back(op);
          })
          .Case([&](tile::SparseOp) { replaced.push_back(op); })
          .Case([&](tile::FenceOp) {
            block::BarrierOp::create(b, true);
            b.setInsertionPointAfter(op);
            block::BarrierOp::create(b, false);
          });
    }
    for (Operation *op : replaced)
      op->erase();
  }

private:
  Expr expr(Value value) { return {b, value}; }
  Expr zero(Type type) { return {b, tile::elementOf(type), 0}; }
  int64_t sizeOf(StringRef axis) { return kernel.axis(axis).getSize(); }

  Value broadcast(Value value, ArrayRef<StringAttr> axes) {
    Type type = tile::valueType(axes, tile::elementOf(value.getType()));
    return type == value.getType() ? value : tile::BroadcastOp::create(b, type, value);
  }

  /// Whether tiles step from `axis.begin` so as to end exactly at `limit`.
  bool endsEvenly(const Axis &axis, Value limit, int64_t size) {
    auto steps = stepsOf(axis.begin);
    return steps && steps->upper == axis.limit &&
           std::gcd(index.divisor(limit), index.divisor(axis.begin)) % size == 0;
  }

  Value lower(tile::AxisOp op) {
    StringAttr id = op.getType().getAxes().front();
    Axis &axis = axes[id.getValue()] = {op.getBegin(), op.getLimit()};
    axis.position = block::PositionOp::create(b, op.getType());
    axis.coordinates = expr(axis.begin) + axis.position;
    if (Thinning thinning = stored.axes.lookup(id); !thinning.base.empty()) {
      if (Value live = axes[thinning.base].live) {
        auto own = cast<block::LiveOp>(b.clone(*live.getDefiningOp()));
        own.getResult().setType(cast<tile::TileType>(tile::valueType(id, b.getI1Type())));
        own.setGroup(thinning.group);
        own.setKept(thinning.kept);
        axis.live = own;
      }
      return axis.coordinates;
    }
    int64_t size = sizeOf(id);
    bool full = index.range(axis.begin).high + size <= index.range(axis.limit).low ||
                endsEvenly(axis, axis.limit, size);
    if (!full || size != kernel.extent(id))
      axis.live = block::LiveOp::create(b, withName(b.getLoc(), id.getValue() + "_live"),
                                        tile::valueType(id, b.getI1Type()), axis.begin, axis.limit,
                                        size, full);
    return axis.coordinates;
  }

  /// The axis whose coordinates `value` is, or nothing.
  StringRef axisOf(Value value) {
    SmallVector<StringRef> names = block::axisNames(value.getType());
    return names.size() == 1 && axes[names[0]].coordinates == value ? names[0] : StringRef();
  }

  /// Whether the positions from `limit` on are either at or past `dim`, or in no tile at all.
  bool endsAtEdge(const Axis &axis, Value limit, Value dim, int64_t size) {
    SetVector<Value> limits;
    limits.insert(limit);
    for (size_t next = 0; next < limits.size(); ++next) {
      if (isAtMost(dim, limits[next]) || endsEvenly(axis, limits[next], size))
        continue;
      auto least = mapOf(limits[next], MapKind::Min);
      if (!least)
        return false;
      limits.insert_range(least.getInputs());
    }
    return true;
  }

  /// Whether every live position of an axis is below `dim`.
  bool endsWithin(StringRef name, Value dim) {
    Thinning thinning = stored.axes.lookup(name);
    if (thinning.base.empty())
      return isAtMost(axes[name].limit, dim);
    Value whole = thinning.span(b, dim).first;
    return whole && endsWithin(thinning.base, whole);
  }

  bool isClippedBy(StringRef name, Value dim) {
    if (Thinning thinning = stored.axes.lookup(name); !thinning.base.empty()) {
      // Where the values are dead, the index may hold anything.
      Value end = thinning.span(b, dim).second;
      return thinning.group == tile::kWordSpan || (end && isClippedBy(thinning.base, end));
    }
    const Axis &axis = axes[name];
    if (sizeOf(name) == kernel.extent(name))
      return endsAtEdge(axis, axis.limit, dim, sizeOf(name));
    return isAtMost(dim, axis.limit) &&
           index.range(axis.begin).low + sizeOf(name) >= index.range(dim).high;
  }

  /// Whether each aligned group of `width` positions lies side by side in memory, aligned too.
  bool isVector(StringRef along, int64_t width, int unitDim, ValueRange indices) {
    using Run = IndexAnalysis::Run;
    for (auto [dim, value] : llvm::enumerate(indices))
      if (int(dim) != unitDim && index.run(value, along, width) != Run::Constant)
        return false;
    Affine sum(indices[unitDim]);
    int64_t slope = sum.positions.lookup(along);
    bool whole = sum.constant % width == 0;
    for (auto [axis, factor] : sum.positions)
      whole &= axis == along || factor % width == 0;
    for (auto [value, factor] : llvm::concat<std::pair<Value, int64_t>>(sum.scalars, sum.tiles)) {
      Run run = index.run(value, along, width);
      if (run == Run::Rising && slope == 0 && factor == 1)
        slope = 1;
      else
        whole &=
            run == Run::Constant && index.divisor(value) % width * (factor % width) % width == 0;
    }
    return whole && slope == 1;
  }

  int64_t widthAlong(StringRef along, Value tensor, ValueRange indices, bool clipped) {
    TensorFacts facts = Kernel::facts(tensor);
    if (!facts.aligned || along.empty())
      return 1;
    int64_t width = vectorElements(tensor.getType());
    while (width > 1 && !isVector(along, width, facts.unitDim, indices))
      width /= 2;
    auto divide = [&](int64_t multiple) { width = std::gcd(width, multiple % width); };
    // Stored elements that end with their tensor's row end on a whole vector.
    if (const Axis &axis = axes[along]; axis.live && !(clipped && stored.axes.contains(along))) {
      divide(sizeOf(along));
      if (!axis.live.getDefiningOp<block::LiveOp>().getFull())
        divide(std::gcd(index.divisor(axis.begin), index.divisor(axis.limit)));
    }
    return width;
  }

  Access analyse(Value tensor, ValueRange indices, ArrayRef<StringAttr> accessAxes) {
    Access access;
    llvm::StringSet<> clipped;
    if (auto on = tensor.getDefiningOp<tile::OnOp>()) {
      if (index.range(on.getPeer()).low < 0)
        access.masks.push_back(expr(on.getPeer()) >= 0);
      if (!isAtMost(on.getPeer(), on.getRanks(), true))
        access.masks.push_back(expr(on.getPeer()) < on.getRanks());
    }
    for (auto [value, dim] : llvm::zip(indices, Kernel::shape(tensor).getSizes())) {
      StringRef name = axisOf(value);
      Interval range = index.range(name.empty() ? value : axes[name].begin);
      // Terms may cancel.
      if (Affine sum(value); range.low < 0 && range.isModerate() && sum.tiles.empty())
        if (Interval uniform = index.uniformRange(sum); uniform.isModerate())
          range.low = std::max(range.low, uniform.low + index.positionRange(sum).low);
      bool below = name.empty() ? isAtMost(value, dim, true) || range.high < index.range(dim).low
                                : endsWithin(name, dim);
      if (range.low < 0 && !below && range.fitsInt32() && index.range(dim).fitsInt32() &&
          !Affine(value).tiles.empty()) {
        Type word = b.getIntegerType(32, false);
        access.masks.push_back(expr(value).to(word) < expr(dim).to(word));
        continue;
      }
      if (range.low < 0)
        access.masks.push_back(expr(value) >= 0);
      if (!below)
        access.masks.push_back(expr(value) < dim);
      if (!name.empty() && isClippedBy(name, dim))
        clipped.insert(name);
    }
    for (StringAttr name : accessAxes)
      if (Value live = axes[name.getValue()].live) {
        access.masks.push_back(live);
        if (!clipped.contains(name))
          access.overhangs.push_back(name);
      }
    access.along = preferredAxis(tensor, indices);
    access.width = widthAlong(access.along, tensor, indices, clipped.contains(access.along));
    return access;
  }

  Location nameAfter(Operation *op, Value tensor) {
    return !tile::nameOf(op->getLoc()).empty()
               ? op->getLoc()
               : withName(op->getLoc(), kernel.parameter(tensor).getName().getValue() + "_tile");
  }

  Value lower(tile::LoadOp op) {
    Access access = analyse(op.getTensor(), op.getIndices(), tile::axesOf(op.getType()));
    return block::LoadOp::create(b, nameAfter(op, op.getTensor()), op.getType(), op.getTensor(),
                                 op.getIndices(), access.masks, access.along, access.width,
                                 access.overhangs.empty() ? nullptr
                                                          : b.getStrArrayAttr(access.overhangs));
  }

  Value lower(tile::StoreOp op) {
    SmallVector<StringAttr> all;
    for (Value value : op.getIndices())
      llvm::append_range(all, tile::axesOf(value.getType()));
    Value value = broadcast(op.getValue(), all);
    Access access = analyse(op.getTensor(), op.getIndices(), tile::axesOf(value.getType()));
    block::StoreOp::create(b, value, op.getTensor(), op.getIndices(), access.masks, Value(),
                           access.along, access.width, access.overhangs.empty());
    return {};
  }

  Value lower(tile::AtomicOp op) {
    Access access = analyse(op.getTensor(), op.getIndices(), tile::axesOf(op.getType()));
    tile::Order order = atomics.orderOf(op);
    if (tile::releases(order))
      block::BarrierOp::create(b, true);
    auto atomic = block::AtomicOp::create(b, op.getLoc(), op.getType(), op.getKind(),
                                          op.getTensor(), op.getIndices(), access.masks,
                                          op.getValues(), order, op.getScope());
    if (tile::acquires(order) || op.getKind() == tile::AtomicKind::Wait)
      block::BarrierOp::create(b, false);
    if (atomic.getKind() == tile::AtomicKind::Add && order == tile::Order::Relaxed &&
        atomic.getScope() == tile::Scope::Device && op->use_empty()) {
      atomic.setAdds(access.overhangs.empty() && access.width == vectorElements(op.getType()));
      if (tile::elementOf(op.getType()).isF32() && access.width > 1 &&
          kernel.target().atomicWidth > 1)
        atomic.setWidth(std::min<int64_t>(access.width, kernel.target().atomicWidth));
    }
    return atomic;
  }

  /// `value` with `filler` at the dead positions of `names`.
  Value fillDead(Value value, ArrayAttr names, Value filler, bool isZero) {
    auto source = value.getDefiningOp<block::LoadOp>();
    if (isZero && source && !isa<Float8E8M0FNUType>(tile::elementOf(value.getType())))
      return value;
    for (StringRef name : names.getAsValueRange<StringAttr>())
      if (Value live = axes[name].live)
        value = expr(live).select(expr(value), filler);
    return value;
  }

  Value lower(tile::ReduceOp op) {
    Value identity = reductionIdentity(b, op.getKind(), tile::elementOf(op.getType()));
    Value input =
        fillDead(op.getInput(), op.getAxes(), identity, op.getKind() == tile::ReduceKind::Sum);
    return block::ReduceOp::create(b, op.getLoc(), op.getType(), op.getKind(), input);
  }

  Value lower(tile::ScanOp op) {
    Value input = op.getInputs().front();
    input = fillDead(input, b.getArrayAttr(op.getAxisAttr()), zero(input.getType()), true);
    return block::ScanOp::create(b, op.getLoc(), input.getType(), input, op.getAxisAttr(),
                                 op.getReverseAttr(), Value());
  }

  /// An operand of a dot, as `element`, with zero where the sum is dead.
  Value operandOf(ArrayAttr summed, Value value, Type element) {
    Type own = tile::elementOf(value.getType());
    if (isa<Float8E8M0FNUType>(own))
      return fillDead(expr(value).to(element), summed, zero(element), true);
    // Zero survives a conversion, and is cheaper to select before values are packed.
    auto converted = mapOf(value, MapKind::Convert);
    if (converted && value.hasOneUse() &&
        tile::elementOf(converted.getInputs()[0].getType()).isF32())
      return expr(operandOf(summed, converted.getInputs()[0], own)).to(element);
    return expr(fillDead(value, summed, zero(value.getType()), true)).to(element);
  }

  /// An empty buffer for a tile, with this axis last, and only the first `length` along `cut`.
  Value tableFor(Value value, StringRef last, StringRef cut = {}, int64_t length = 0) {
    Digits digits = kernel.digits(value.getType());
    llvm::erase_if(digits, [&](Digit d) { return d.axis == cut && d.stride >= length; });
    std::stable_partition(digits.begin(), digits.end(), [&](Digit d) { return d.axis != last; });
    StringRef name = tile::nameOf(value.getLoc());
    return createBuffer(b, withName(b.getLoc(), name.empty() ? "table" : name), value.getType(),
                        {binaryFirst(digits)});
  }

  Value share(Value value, StringRef last) {
    Value &buffer = shared[{value, b.getInsertionBlock(), last}];
    if (!buffer) {
      buffer = tableFor(value, last);
      block::WriteOp::create(b, value, buffer);
    }
    return buffer;
  }

  /// How much of a summed axis passes through shared memory at once: all, unless the kernel is
  /// short of room.
  int64_t pieceOf(StringRef axis, ArrayRef<Value> operands) const {
    int64_t whole = kernel.extent(axis), bytes = 0, room = kernel.target().sharedBytes / 2;
    for (Value value : operands)
      bytes += kernel.numElements(value.getType()) * block::bytesOf(value.getType());
    if (!kernel.op->hasAttr(kPieces) || bytes <= room)
      return whole;
    return std::clamp<int64_t>(llvm::bit_floor<uint64_t>(whole * room / bytes), 1, whole & -whole);
  }

  /// A dot for which there is no atom: each lane sums its own elements, reading shared operands.
  Value lowerPlainDot(tile::DotOp op) {
    Type element = tile::elementOf(op.getType());
    size_t summed = op.getAxes().size();
    size_t widest =
        std::max(op.getLhs().getType().getAxes().size(), op.getRhs().getType().getAxes().size());
    Value lhs = operandOf(op.getAxes(), op.getLhs(), element),
          rhs = operandOf(op.getAxes(), op.getRhs(), element);
    if (tile::axesOf(op.getType()).size() + summed == widest)
      return block::ReduceOp::create(b, op.getLoc(), op.getType(), tile::ReduceKind::Sum,
                                     expr(lhs) * rhs);

    auto names = llvm::to_vector(op.getAxes().getAsValueRange<StringAttr>());
    // Widening after the read keeps the buffer small.
    auto sources = llvm::map_to_vector<2>(std::array{lhs, rhs}, [](Value value) -> Value {
      tile::MapOp widened = mapOf(value, MapKind::Convert);
      return widened ? widened.getInputs()[0] : value;
    });
    int64_t piece = pieceOf(names.front(), sources);
    bool isCut = piece < kernel.extent(names.front());
    auto buffers = llvm::map_to_vector<2>(sources, [&](Value value) {
      return isCut ? tableFor(value, names.back(), names.front(), piece)
                   : share(value, names.back());
    });
    Value start = broadcast(zero(element), tile::axesOf(op.getType()));
    Expr none(b, b.getI64Type(), 0), one(b, b.getI64Type(), 1);
    SmallVector<Value> begins(summed, none), ends;
    for (StringRef name : names)
      ends.push_back(Expr(b, b.getI64Type(), sizeOf(name)));
    auto addTerm = [&](OpBuilder &at, Location loc, ValueRange positions, ValueRange sums) {
      ImplicitLocOpBuilder inner(loc, at);
      auto read = [&](size_t side) {
        Type type = sources[side].getType();
        auto rest = llvm::filter_to_vector(tile::axesOf(type), [&](StringAttr axis) {
          return !llvm::is_contained(op.getAxes(), axis);
        });
        return Expr(inner,
                    block::GatherOp::create(inner, tile::valueType(rest, tile::elementOf(type)),
                                            buffers[side], op.getAxes(), positions))
            .to(element);
      };
      Expr a = read(0), c = read(1);
      return scf::ValueVector{a * c + sums[0]};
    };
    auto addTerms = [&](Value sum) {
      return scf::buildLoopNest(b, b.getLoc(), begins, ends, SmallVector<Value>(summed, one), sum,
                                addTerm)
          .results[0];
    };
    if (!isCut)
      return addTerms(start);
    auto loop = scf::ForOp::create(b, none, ends[0], Expr(b, b.getI64Type(), piece), start);
    OpBuilder::InsertionGuard guard(b);
    b.setInsertionPointToStart(loop.getBody());
    begins[0] = loop.getInductionVar();
    Expr next = expr(begins[0]) + piece;
    ends[0] = (next < ends[0]).select(next, ends[0]);
    for (auto [source, buffer] : llvm::zip(sources, buffers))
      block::WritePartOp::create(b, source, buffer, b.getStrArrayAttr(names.front()), begins[0]);
    scf::YieldOp::create(b, addTerms(loop.getRegionIterArg(0)));
    return loop.getResult(0);
  }

  Value lower(tile::DotOp op) {
    auto *found = dots.plans.find(op);
    if (found == dots.plans.end())
      return lowerPlainDot(op);
    const DotPlan &plan = found->second;
    StoredOperand sparse = stored.ofDot.lookup(op);
    auto operand = [&](StringRef side) -> Value {
      if (plan.atom->sparseAxis == side)
        return operandOf(b.getArrayAttr(sparse.keptAxis), sparse.values(), plan.input);
      bool isLhs = plan.lhsIsOuter == (side == kOuterAxis);
      Value value = isLhs ? op.getLhs() : op.getRhs();
      value = plan.atom->truncates ? untruncated(value) : value;
      std::optional<ScaledOperand> factors = plan.atom->scaled ? factorsOf(value) : std::nullopt;
      Value data = operandOf(op.getAxes(), factors ? factors->data : value,
                             factors ? tile::elementOf(factors->data.getType()) : plan.input);
      return factors ? block::ScaledOp::create(b, data.getType(), data, factors->scale) : data;
    };
    Value outer = operand(kOuterAxis), inner = operand(kInnerAxis);
    const MatrixAtom &atom = deepestAtom(kernel.target(), plan, kernel.extent(plan.sumAxis));
    Value start = broadcast(zero(op.getType()), tile::axesOf(op.getType()));
    return block::DotOp::create(b, op.getLoc(), op.getType(), outer, inner, start, sparse.index(),
                                plan.outerAxis, plan.innerAxis, plan.sumAxis, atom.name,
                                sparse.keptAxis, sparse.wordAxis, dots.chained,
                                block::LayoutAttr());
  }

  /// The axes that a reindex only puts in place of others with the same coordinates, or nothing.
  SmallVector<StringRef> newNamesIn(tile::ReindexOp op) {
    auto same = [](Value x, Value y) {
      return x == y || (constantOf(x) && constantOf(x) == constantOf(y));
    };
    if (tile::axesOf(op.getType()).size() != op.getInput().getType().getAxes().size())
      return {};
    SmallVector<StringRef> names;
    for (auto [from, coordinate] :
         llvm::zip(op.getAxes().getAsValueRange<StringAttr>(), op.getCoordinates())) {
      StringRef to = names.emplace_back(axisOf(coordinate));
      if (to.empty() || !same(axes[from].begin, axes[to].begin) ||
          !same(axes[from].limit, axes[to].limit) || sizeOf(from) != sizeOf(to) ||
          kernel.extent(from) != kernel.extent(to))
        return {};
    }
    return names;
  }

  /// A buffer with what `op` reads at these positions. Of an axis with one position, only that
  /// moves.
  Value shareRows(tile::ReindexOp op, ValueRange positions) {
    Value input = op.getInput();
    Digits digits = kernel.digits(input.getType());
    SmallVector<Attribute> rowAxes;
    SmallVector<Value> rows;
    for (auto [name, position] : llvm::zip(op.getAxes().getAsRange<StringAttr>(), positions)) {
      if (isa<tile::TileType>(position.getType()))
        continue;
      llvm::erase_if(digits, [&](const Digit &digit) { return digit.axis == name; });
      rowAxes.push_back(name);
      rows.push_back(position);
    }
    int64_t reads = llvm::count_if(input.getUsers(), [&](Operation *user) {
      return isa<tile::ReindexOp>(user) && user->getBlock() == op->getBlock();
    });
    if (rows.empty() ||
        (reads > kFewRows &&
         kernel.numElements(input.getType()) * block::bytesOf(input.getType()) <= kSmallTableBytes))
      return share(input, {});
    Value buffer =
        createBuffer(b, withName(b.getLoc(), "row"), input.getType(), {binaryFirst(digits)});
    block::WritePartOp::create(b, input, buffer, b.getArrayAttr(rowAxes), rows);
    return buffer;
  }

  Value lower(tile::ReindexOp op) {
    if (SmallVector<StringRef> names = newNamesIn(op); !names.empty())
      return block::RenameOp::create(b, op.getLoc(), op.getType(), op.getInput(), op.getAxes(),
                                     b.getStrArrayAttr(names));
    Expr inside(b, b.getI1Type(), 1);
    SmallVector<Value> positions;
    for (auto [name, coordinate] :
         llvm::zip(op.getAxes().getAsValueRange<StringAttr>(), op.getCoordinates())) {
      const Axis &axis = axes[name];
      Expr position = expr(coordinate) - axis.begin;
      Expr valid = (expr(coordinate) >= axis.begin) & (expr(coordinate) < axis.limit) &
                   (position < sizeOf(name));
      positions.push_back(valid.select(position, 0));
      inside = inside & valid;
    }
    Value buffer = shareRows(op, positions);
    Value found = block::GatherOp::create(b, op.getType(), buffer, op.getAxes(), positions);
    return inside.select(expr(found), 0).named(tile::nameOf(op.getLoc()));
  }

  Kernel kernel;
  ImplicitLocOpBuilder b;
  DotPlans dots;
  StoredOperands stored;
  IndexAnalysis index;
  llvm::StringMap<Axis> axes;
  /// The buffer that holds a tile, for the ops of one block, with this axis last.
  DenseMap<std::tuple<Value, Block *, StringRef>, Value> shared;
  Atomics atomics{kernel};
};

} // namespace

namespace {
struct ConvertTileToBlockPass
    : KernelPass<impl::ConvertTileToBlockPassBase<ConvertTileToBlockPass>, Form::Mapped> {
  LogicalResult runOn(Kernel kernel) override {
    Lowering(kernel).run();
    return success();
  }
};
} // namespace

} // namespace hkc
