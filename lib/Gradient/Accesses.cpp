// Reads indices as sums of variables, each of which has a range.

#include "Accesses.h"

#include "hkc/Analysis/Splitting.h"

using namespace mlir;
using hkc::tile::MapKind;

namespace hkc::gradient {

static bool isIndex(Value value) { return isa<BlockArgument>(value) && rangeOf(value); }

SetVector<Value> variablesOf(Kernel kernel, ValueRange values) {
  SetVector<Value> seen(llvm::from_range, values), found;
  for (size_t next = 0; next < seen.size(); ++next) {
    Value value = seen[next];
    for (StringAttr axis : axesOf(value))
      seen.insert(openingOf(kernel, axis));
    Operation *op = value.getDefiningOp();
    if (isIndex(value))
      found.insert(value);
    else if (!op && value.getParentBlock() != &kernel.body())
      op = value.getParentBlock()->getParentOp();
    if (op)
      seen.insert_range(inputsOf(op));
  }
  for (Value value : values)
    for (StringAttr axis : axesOf(value))
      found.insert(openingOf(kernel, axis));
  return found;
}

namespace {
/// An index as a sum of multiples. A null key is the constant 1.
struct Sum {
  llvm::SmallMapVector<Value, int64_t, 4> terms;

  explicit Sum(Value value) { add(value, 1); }
  void add(Value value, int64_t factor, int depth = 0) {
    constexpr int deepest = 8;
    constexpr int64_t moderate = int64_t(1) << 30;
    auto small = [&](Value own) {
      std::optional<int64_t> number = constantOf(own);
      return number && *number > -moderate && *number < moderate && std::abs(factor) < moderate;
    };
    auto map = depth < deepest ? value.getDefiningOp<tile::MapOp>() : nullptr;
    MapKind kind = map ? map.getKind() : MapKind::Not;
    ValueRange in = map ? map.getInputs() : ValueRange();
    if (kind == MapKind::Add || kind == MapKind::Sub) {
      add(in[0], factor, depth + 1);
      add(in[1], kind == MapKind::Add ? factor : -factor, depth + 1);
    } else if (kind == MapKind::Mul && (small(in[0]) || small(in[1]))) {
      add(in[small(in[0])], factor * constantOf(in[!small(in[0])]).value_or(0), depth + 1);
    } else {
      Value key = small(value) ? Value() : value;
      if ((terms[key] += key ? factor : factor * constantOf(value).value_or(0)) == 0)
        terms.erase(key);
    }
  }
};
} // namespace

/// The range of an axis's coordinates over all its tiles, or of a scalar index that steps by one.
static std::optional<Steps> extentOf(Value variable) {
  auto axis = variable.getDefiningOp<tile::AxisOp>();
  std::optional<Steps> steps = isIndex(axis ? axis.getBegin() : variable)
                                   ? rangeOf(axis ? axis.getBegin() : variable)
                                   : std::nullopt;
  if (!axis)
    return steps && constantOf(steps->step) == 1 ? steps : std::nullopt;
  return steps ? steps : Steps{axis.getBegin(), axis.getLimit()};
}

static bool spans(Value variable, Value length) {
  std::optional<Steps> range = extentOf(variable);
  return range && constantOf(range->lower) == 0 &&
         (range->upper == length ||
          (constantOf(length) && constantOf(length) == constantOf(range->upper)));
}

/// The variables that tell apart the times at which `access` happens, and its positions.
static SetVector<Value> occasionsOf(Kernel kernel, Operation *access) {
  SetVector<Value> all;
  for (StringAttr axis : tile::unionOfAxes(access->getOperandTypes()))
    all.insert(openingOf(kernel, axis));
  for (Operation *op = access->getParentOp(); op != kernel.op; op = op->getParentOp())
    for (Value index : access->getParentRegion() && isa<tile::GridOp, scf::ForOp>(op)
                           ? op->getRegion(0).getArguments()
                           : Block::BlockArgListType())
      if (isIndex(index) &&
          !(constantOf(rangeOf(index)->upper) == 1 && constantOf(rangeOf(index)->lower) == 0))
        all.insert(index);
  return all;
}

bool isInjective(Kernel kernel, Operation *access) {
  if (access->getParentOfType<scf::WhileOp>())
    return false;
  SetVector<Value> open = occasionsOf(kernel, access);
  auto settle = [&](Value variable) {
    open.remove(variable);
    if (auto axis = variable.getDefiningOp<tile::AxisOp>())
      open.remove(axis.getBegin());
  };
  auto isOpen = [&](Value term) {
    return term &&
           llvm::any_of(variablesOf(kernel, term), [&](Value own) { return open.contains(own); });
  };
  // `high * length + low` gives both, where `low` spans that length.
  auto settleDigits = [&](std::pair<Value, int64_t> high, std::pair<Value, int64_t> low) {
    std::optional<Steps> range = open.contains(low.first) ? extentOf(low.first) : std::nullopt;
    if (!range || low.second != 1 || constantOf(range->lower) != 0)
      return;
    Value digit =
        constantOf(range->upper).value_or(INT64_MAX) <= high.second ? high.first : Value();
    if (tile::MapOp product = mapOf(high.first, MapKind::Mul))
      for (unsigned side : {0, 1})
        if (product.getInputs()[side] == range->upper && !isOpen(range->upper))
          digit = product.getInputs()[1 - side];
    if (open.contains(digit)) {
      settle(digit);
      settle(low.first);
    }
  };
  for (size_t before = 0; std::exchange(before, open.size()) != open.size();)
    for (Value index : indicesOf(access)) {
      auto terms =
          llvm::filter_to_vector(Sum(index).terms, [&](auto term) { return isOpen(term.first); });
      if (terms.size() == 1 && open.contains(terms[0].first))
        settle(terms[0].first);
      for (size_t high = 0; terms.size() == 2 && high < 2; ++high)
        settleDigits(terms[high], terms[1 - high]);
    }
  return open.empty();
}

bool covers(Kernel kernel, Operation *access) {
  if (!isa<tile::GridOp>(access->getParentOp()) || !isInjective(kernel, access))
    return false;
  DenseSet<Value> used;
  return llvm::all_of(llvm::zip(indicesOf(access), Kernel::shape(tensorOf(access)).getSizes()),
                      [&](auto pair) {
                        auto [index, length] = pair;
                        return (constantOf(index) == 0 && constantOf(length) == 1) ||
                               (spans(index, length) && used.insert(index).second);
                      });
}

bool areDisjoint(Operation *one, Operation *other) {
  auto isFixed = [&](Value term) {
    return !term || isa<tile::KernelOp>(term.getParentBlock()->getParentOp());
  };
  return llvm::any_of(llvm::zip(indicesOf(one), indicesOf(other)), [&](auto pair) {
    Sum own(std::get<0>(pair)), gap = own;
    gap.add(std::get<1>(pair), -1);
    own.terms.remove_if([&](auto term) { return isFixed(term.first); });
    if (gap.terms.empty() || own.terms.size() > 1 ||
        !llvm::all_of(llvm::make_first_range(gap.terms), isFixed))
      return false;
    auto [unit, distance] = gap.terms.front();
    if (gap.terms.size() > 1 || own.terms.empty())
      return gap.terms.size() == 1 && !unit;
    auto [variable, stride] = own.terms.front();
    std::optional<Steps> range = extentOf(variable);
    if (!unit && distance % stride != 0)
      return true;
    return range && constantOf(range->lower) == 0 && std::abs(stride) == 1 &&
           (unit ? unit == range->upper
                 : constantOf(range->upper).value_or(INT64_MAX) <= std::abs(distance));
  });
}

bool followsWrite(Kernel kernel, tile::LoadOp load) {
  Operation *last = load;
  for (Operation *op = load; op != kernel.op; op = op->getParentOp())
    last = isa<scf::ForOp, scf::WhileOp>(op) ? op : last;
  bool isWritten = false;
  kernel->walk([&](Operation *op) {
    isWritten |= hasEffects(op) && tensorOf(op) == load.getTensor();
    return op == last ? WalkResult::interrupt() : WalkResult::advance();
  });
  return isWritten;
}

Writes writesOf(Kernel kernel, Value tensor) {
  SmallVector<Operation *> writes, loads;
  for (Operation *user : tensor.getUsers())
    if (tensorOf(user))
      (hasEffects(user) ? writes : loads).push_back(user);
  if (writes.empty())
    return Writes::Never;
  if (loads.empty() && llvm::all_of(writes, [](Operation *op) {
        auto atomic = dyn_cast<tile::AtomicOp>(op);
        return atomic && atomic.getKind() == tile::AtomicKind::Add;
      }))
    return Writes::Sums;
  for (auto [number, op] : llvm::enumerate(writes))
    if (!isa<tile::StoreOp>(op) || !isInjective(kernel, op) ||
        !llvm::all_of(ArrayRef(writes).take_front(number),
                      [&](Operation *other) { return areDisjoint(op, other); }))
      return Writes::Freely;
  if (llvm::any_of(loads,
                   [&](Operation *op) { return followsWrite(kernel, cast<tile::LoadOp>(op)); }))
    return Writes::Freely;
  return covers(kernel, writes.front()) ? Writes::Whole : Writes::Once;
}

} // namespace hkc::gradient
