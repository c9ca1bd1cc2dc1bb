// Deals the digits of a dot's axes to an atom, to waves and to repeats.

#include "MatrixLayouts.h"

#include "hkc/Analysis/Dots.h"
#include "hkc/Analysis/Loops.h"
#include "hkc/Analysis/Sparse.h"
#include "hkc/Transforms/Expr.h"

using namespace mlir;

namespace hkc {

/// Where the order is free, each lane gets this many adjacent results: 16 bytes of a 16-bit type,
/// which suits both a store and the next dot.
constexpr int64_t kResultRun = 8;

namespace {
/// One axis, dealt out.
struct Dealt {
  /// By the stride that the atom's own layouts give the digit.
  llvm::SmallDenseMap<int64_t, Digit, 8> atom;
  Digits waves, repeats;
};

class Dealer {
public:
  Dealer(Kernel kernel, block::DotOp dot, const MatrixAtom &atom)
      : kernel(kernel), dot(dot), atom(atom), axes(block::axisNames(dot.getType())) {
    // Batch axes first, then the outer one, then the inner one.
    llvm::stable_sort(axes, [&](StringRef a, StringRef b) { return rank(a) < rank(b); });
  }

  FailureOr<MatrixLayouts> run() {
    if (failed(splitWaves()))
      return failure();
    bool permutes = atom.unit->permutes;
    for (StringRef axis : axes)
      deal(axis, atom.accumulator, permutes && axis == dot.getInnerAxis() ? innerRun() : 0);
    deal(dot.getAxis(), atom.outer, isPlain() ? sumRun() : 0);

    MatrixLayouts layouts{build(atom.accumulator, dot.getType()),
                          build(atom.outer, dot.getOuter().getType()),
                          build(atom.inner, dot.getInner().getType())};
    if (atom.isSparse())
      addSparse(layouts);
    // Such a unit takes its sum as separate registers.
    if (atom.readsShared())
      layouts.sum.vector = 1;
    return layouts;
  }

private:
  /// Whether lanes hold both operands, and nothing else. An index or a scale speaks of neighbours
  /// along the sum, so under it their order is not free.
  bool isPlain() const { return !atom.readsShared() && !atom.isSparse() && !atom.scaled; }

  /// Into how many parts waves may cut a step of the sum. A computed operand is left whole, since
  /// each wave would load what all the parts are computed from.
  int64_t partsOfSum() {
    scf::ForOp loop = summingLoopOf(dot);
    auto isLoaded = [&](Value operand) {
      return operand.getDefiningOp<block::LoadOp>() && !isComputed(operand);
    };
    if (!loop || !isPlain() || isOnLanes(atom) || !isLoaded(dot.getOuter()) ||
        !isLoaded(dot.getInner()) || dot.getChained() ||
        LoopSchedule(loop).overlap == Overlap::PingPong)
      return 1;
    // Each wave keeps whole vectors for its lanes, and two instructions.
    int64_t lanes = countOf(llvm::filter_to_vector(
        atom.outer.lanes, [](Digit digit) { return digit.axis == kSumAxis; }));
    int64_t least = std::max(2 * atom.extent(kSumAxis), lanes * sumRun());
    int64_t extent = kernel.extent(dot.getAxis());
    return extent % least == 0 ? extent / least : 1;
  }

  void addSparse(MatrixLayouts &layouts) {
    StringRef sum = dot.getAxis();
    Layout &values = atom.sparseAxis == kOuterAxis ? layouts.outer : layouts.inner;
    values = thin(values, sum, dot.getKeptAxisAttr(), tile::kKeptSpan);
    Dealt &dealt = all[sum];
    Digit next{sum, 2, atom.extent(kSumAxis)};
    if (llvm::is_contained(atom.index.lanes, Digit{kSumAxis, 2, next.stride}) &&
        llvm::is_contained(dealt.repeats, next)) {
      dealt.atom[next.stride] = next;
      dealt.repeats = without(dealt.repeats, next);
    }
    layouts.index = thin(build(atom.index, dot.getIndex().getType()), sum, dot.getWordAxisAttr(),
                         tile::kWordSpan);
  }

  /// Operands in registers may take the sum in any order. A lane then holds a whole vector of what
  /// a decoded operand is made from.
  int64_t sumRun() {
    int64_t own = vectorElements(dot.getOuter().getType()), run = atom.unit->permutes ? own : 0;
    for (Value operand : {dot.getOuter(), dot.getInner()})
      if (auto load = dyn_cast_if_present<block::LoadOp>(sourceOf(operand));
          load && load.getAlong() == dot.getAxis() && int64_t(load.getWidth()) > own)
        run = std::max(run, int64_t(load.getWidth()));
    return run;
  }

  /// Whether lanes work on what they read of a load: to make this operand, or beside it.
  bool isComputed(Value operand) {
    Operation *load = sourceOf(operand);
    return !atom.scaled && !atom.isSparse() && kernel.target().asyncCopy &&
           isa_and_present<block::LoadOp>(load) &&
           !llvm::all_of(load->getUsers(), llvm::IsaPred<block::DotOp>);
  }

  int rank(StringRef axis) {
    return axis == dot.getInnerAxis() ? 2 : int(axis == dot.getOuterAxis());
  }

  /// A run longer than the atom's own would make each transposing read take half of every 16 bytes,
  /// and no swizzle of whole vectors could then fill the banks.
  int64_t innerRun() {
    auto load = dot.getInner().getDefiningOp<block::LoadOp>();
    bool transposed = load && load.getAlong() == dot.getInnerAxis() &&
                      block::bytesOf(load.getType()) == 2 && kernel.target().asyncCopy;
    bool feeds = false;
    forEachConsumer(dot, [&](Operation *user) {
      auto next = dyn_cast<block::DotOp>(user);
      feeds |= next && next.getAxis() == dot.getInnerAxis();
    });
    return transposed && !feeds ? std::min(kResultRun, atom.accumulator.numRegisters())
                                : kResultRun;
  }

  /// What the atom calls an axis; a name that it does not use for the others.
  StringRef symbol(StringRef axis) {
    if (axis == dot.getAxis())
      return kSumAxis;
    return std::array<StringRef, 3>{"batch", kOuterAxis, kInnerAxis}[rank(axis)];
  }

  /// How many more times the waves can halve an axis.
  int64_t room(StringRef axis) {
    int64_t atoms = kernel.extent(axis) / atom.extent(symbol(axis));
    return (atoms & -atoms) / split[axis];
  }

  LogicalResult splitWaves() {
    int64_t together = countOf(atom.accumulator.waves), left = kernel.waves() / together;
    // Three groups take a third of the rows each.
    if (left % 3 == 0) {
      left /= 3;
      thirds = digitsOf(dot.getOuterAxis(), kernel.extent(dot.getOuterAxis())).back().extent == 3;
    }
    SmallVector<StringRef> free;
    for (StringRef axis : axes) {
      split[axis] = 1;
      StringRef name = kernel.axis(axis).getName();
      auto asked = kernel.schedule().getSplit().getAs<IntegerAttr>(name);
      if (!asked) {
        free.push_back(axis);
        continue;
      }
      int64_t within = axis == dot.getOuterAxis() ? together : 1;
      int64_t count = std::min(asked.getInt() / within, left);
      if (count > room(axis))
        return emitError(kernel.blame("waves", "", name))
               << "a tile of " << kernel.axis(axis).getSize() << " along '" << name
               << "' cannot be split among " << asked.getInt() << " waves; '" << name << " = "
               << room(axis) * within << "' fits";
      split[axis] = count;
      left /= count;
    }
    int64_t taken = kernel.waves() / left;
    left /= split[dot.getAxis()] = wavesAlongSum(
        kernel.target(), left, kernel.numElements(dot.getType()) / taken, partsOfSum());
    // Square shares read the least. A chain keeps its inner axis whole, and so does a unit that
    // reads the whole inner operand for itself. No two waves compute the same operand.
    auto appeal = [&](StringRef axis) {
      bool whole = dot.getChained() || atom.readsShared() || isComputed(dot.getOuter());
      int shared = whole ? 1 : isComputed(dot.getInner()) ? 2 : 0;
      return std::tuple(rank(axis) == 0, rank(axis) == shared, kernel.extent(axis) / split[axis],
                        rank(axis));
    };
    for (; left > 1; left /= 2) {
      llvm::erase_if(free, [&](StringRef axis) { return room(axis) < 2; });
      if (free.empty())
        break;
      split[*llvm::max_element(
          free, [&](StringRef a, StringRef b) { return appeal(a) < appeal(b); })] *= 2;
    }
    return success();
  }

  /// With `run`, the atom's registers and some repeats take the lowest digits, so that a lane holds
  /// that many adjacent elements. Any order is right, so long as all three layouts agree.
  void deal(StringRef axis, const Layout &own, int64_t run) {
    Dealt &dealt = all[axis];
    Digits pool = digitsOf(axis, kernel.extent(axis));
    auto next = [&] {
      Digit digit = pool.front();
      pool.erase(pool.begin());
      return digit;
    };
    auto ofAxis = [&](Digit digit) { return digit.axis == symbol(axis); };
    int64_t spare = room(axis);
    int64_t held = 1;
    for (Digit digit : llvm::make_filter_range(own.registers, ofAxis))
      if (held < run) {
        dealt.atom[digit.stride] = next();
        held *= 2;
      }
    for (; held < run && spare % 2 == 0; held *= 2, spare /= 2)
      dealt.repeats.push_back(next());
    for (int64_t stride = 1; stride < atom.extent(symbol(axis)); stride *= 2)
      if (!dealt.atom.contains(stride))
        dealt.atom[stride] = next();
    // An instruction that repeats along the inner axis needs those repeats side by side.
    if (atom.readsShared() && axis == dot.getInnerAxis())
      for (; spare > 1; spare /= 2)
        dealt.repeats.push_back(next());
    while (countOf(dealt.waves) < split.lookup(axis))
      dealt.waves.push_back(next());
    if (thirds && axis == dot.getOuterAxis())
      dealt.waves.push_back(pool.pop_back_val());
    dealt.repeats.append(pool);
  }

  Layout build(const Layout &own, Type type) {
    auto translate = [&](ArrayRef<Digit> digits) {
      return llvm::map_to_vector<6>(digits, [&](Digit digit) {
        StringRef axis = digit.axis == kSumAxis     ? dot.getAxis()
                         : digit.axis == kOuterAxis ? dot.getOuterAxis()
                                                    : dot.getInnerAxis();
        return digit.replicates() ? digit : all[axis].atom[digit.stride];
      });
    };
    Layout layout{translate(own.registers), translate(own.lanes),
                  translate(atom.accumulator.waves)};
    layout.registers.append(all[dot.getAxis()].repeats);
    for (StringRef axis : llvm::reverse(axes)) {
      layout.registers.append(all[axis].repeats);
      layout.waves.append(all[axis].waves);
    }
    layout.waves.append(all[dot.getAxis()].waves);
    layout.waves = withCopies(layout.waves, kernel.waves());
    // A sparse operand's stored axes are made from the sum's digits.
    SmallVector<StringRef> names = block::axisNames(type);
    if (type != dot.getType())
      names.push_back(dot.getAxis());
    layout = layout.restrictedTo(names);
    layout.vector = own.numRegisters();
    return layout;
  }

  Kernel kernel;
  block::DotOp dot;
  const MatrixAtom &atom;
  SmallVector<StringRef> axes;
  llvm::StringMap<int64_t> split;
  bool thirds = false;
  llvm::StringMap<Dealt> all;
};
} // namespace

scf::ForOp summingLoopOf(block::DotOp dot) {
  auto loop = dyn_cast<scf::ForOp>(dot->getParentOp());
  auto total = dyn_cast<BlockArgument>(dot.getSum());
  OpOperand *start = loop && total ? loop.getTiedLoopInit(total) : nullptr;
  bool sums = start && total.hasOneUse() && dot->hasOneUse() &&
              loop.getTiedLoopYieldedValue(total)->get() == dot;
  return sums ? loop : nullptr;
}

Value zeroOf(ImplicitLocOpBuilder &b, Type type) {
  Type element = tile::elementOf(type);
  return block::ConvertOp::create(
      b, type,
      tile::BroadcastOp::create(b, tile::valueType(tile::axesOf(type), element),
                                Expr(b, element, 0)));
}

Operation *sourceOf(Value value) {
  SetVector<Value> values;
  values.insert(value);
  for (size_t next = 0; next < values.size(); ++next) {
    Value current = values[next];
    if (tile::axesOf(current.getType()) != tile::axesOf(value.getType()))
      continue;
    if (isa_and_present<block::LoadOp, block::DotOp>(current.getDefiningOp()))
      return current.getDefiningOp();
    if (auto map = current.getDefiningOp<tile::MapOp>())
      values.insert_range(map.getInputs());
  }
  return {};
}

FailureOr<MatrixLayouts> layOutMatrices(Kernel kernel, block::DotOp dot, const MatrixAtom &atom) {
  return Dealer(kernel, dot, atom).run();
}

} // namespace hkc
