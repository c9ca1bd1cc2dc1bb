// Takes the consumers of whole axes in order, gathers those that can share a loop, and clears what
// stands in that loop's way.

#include "hkc/Loops/Derive.h"

#include "Group.h"
#include "Restate.h"
#include "Slice.h"
#include "hkc/Dialect/Tile/Ranks.h"
#include "hkc/Loops/Scratch.h"

using namespace mlir;

namespace hkc::loops {
namespace {

/// On a loop while its kernel is being derived.
constexpr StringLiteral kDerived = "tile.derived";

template <class Predicate>
Operation *findFirst(Operation *root, Predicate holds) {
  Operation *found = nullptr;
  root->walk<WalkOrder::PreOrder>([&](Operation *op) {
    found = holds(op) ? op : nullptr;
    return found ? WalkResult::interrupt() : WalkResult::advance();
  });
  return found;
}

bool accesses(Operation *root, Value tensor) {
  return findFirst(root, [&](Operation *op) {
    return tensorOf(op) && tile::baseOf(tensorOf(op)) == tile::baseOf(tensor);
  });
}

/// Whether it writes in no order with what touches other tensors. Messages and ordered atomics keep
/// their places.
bool isPlainWrite(Operation *op) {
  auto atomic = dyn_cast<tile::AtomicOp>(op);
  return isa<tile::StoreOp>(op) ||
         (atomic && isa<FloatType>(elementOf(atomic)) && !tile::releases(atomic.getOrder()));
}

class Deriver {
public:
  explicit Deriver(Kernel kernel) : kernel(kernel) {}

  LogicalResult run() {
    simplify(kernel);
    sinkWrites();
    while (true) {
      tidy(kernel);
      LogicalResult step = failure();
      if (Operation *op =
              findFirst(kernel.op, [&](auto *own) { return needsRestating(kernel, own); }))
        step = restate(kernel, op);
      else if (Operation *root = findFirst(kernel.op, [&](auto *own) { return isRoot(own); }))
        step = derive(root);
      else if (Operation *carrier = findFirst(kernel.op, [&](auto *own) { return carries(own); }))
        step = carryInMemory(kernel, carrier);
      else
        break;
      if (failed(step))
        return failure();
    }
    kernel->walk([](scf::ForOp loop) { loop->removeAttr(kDerived); });
    simplify(kernel);
    return success();
  }

private:
  /// Whether `op` consumes a whole axis, and gives none.
  bool isRoot(Operation *op) const {
    return op->getNumRegions() == 0 && !op->hasTrait<OpTrait::IsTerminator>() &&
           !wholeAxes(kernel, op->getOperandTypes()).empty() &&
           (hasEffects(op) ? op->use_empty() : wholeAxes(kernel, op->getResultTypes()).empty());
  }

  bool carries(Operation *op) const {
    return isa<scf::ForOp, scf::WhileOp, scf::IfOp>(op) &&
           !(wholeAxes(kernel, op->getResultTypes()).empty() &&
             wholeAxes(kernel, op->getOperandTypes()).empty());
  }

  /// A write that waits for the reductions behind it leaves them its tensor's old values to read,
  /// and does not keep them from sharing a loop.
  void sinkWrites() const {
    SmallVector<Operation *> writes;
    kernel->walk([&](Operation *op) {
      if (isPlainWrite(op) && op->use_empty())
        writes.push_back(op);
    });
    for (Operation *write : llvm::reverse(writes)) {
      Operation *last = write;
      for (Operation *op = write->getNextNode();
           op && !op->hasTrait<OpTrait::IsTerminator>() && !accesses(op, tensorOf(write)) &&
           (!hasEffects(op) || (isPlainWrite(op) && op->use_empty()));
           op = op->getNextNode())
        if (isRoot(op) && !(hasEffects(op) && isRoot(write)))
          last = op;
      if (last != write)
        write->moveAfter(last);
    }
  }

  /// Of a root's whole axes, the one whose loop should be outermost.
  StringAttr chooseAxis(Operation *root) const {
    AxisList all = wholeAxes(kernel, root->getOperandTypes());
    if (all.size() == 1)
      return all.front();
    AxisList order;
    for (Value index : tensorOf(root) ? indicesOf(root) : ValueRange())
      order.append(axesOf(index));
    for (tile::AxisAttr axis : kernel.axes())
      order.push_back(axis.getId());
    Slice slice(kernel, root->getOperands(), all);
    auto cost = [&](StringAttr axis) {
      return std::pair(llvm::count_if(slice.ops,
                                      [&](Operation *op) {
                                        return llvm::is_contained(axesCrossedBy(op), axis);
                                      }),
                       llvm::find(order, axis));
    };
    return *llvm::min_element(all, [&](StringAttr x, StringAttr y) { return cost(x) < cost(y); });
  }

  Group gather(Operation *root, StringAttr axis) const {
    Group group;
    group.axis = openingOf(kernel, axis);
    group.members = group.deferred = {root};
    group.dependent.insert_range(root->getResults());
    size_t deferred = 1;
    for (Operation *op = root->getNextNode(); op && !op->hasTrait<OpTrait::IsTerminator>();
         op = op->getNextNode()) {
      if (llvm::any_of(group.members, [&](Operation *member) {
            return hasEffects(member) && tensorOf(member) && accesses(op, tensorOf(member));
          }))
        break;
      bool depends =
          llvm::any_of(inputsOf(op), [&](Value input) { return group.dependent.contains(input); });
      bool joins = isRoot(op) && chooseAxis(op) == axis && canJoin(op, group);
      if (joins && depends) {
        std::optional<Repair> repair = findRepair(op, axis, group.members, group.dependent);
        if ((joins = repair.has_value()))
          group.repairs[op] = *repair;
      }
      if (!joins && (hasEffects(op) || (depends && isa<tile::AxisOp>(op))))
        break;
      if (joins || depends) {
        group.deferred.push_back(op);
        group.dependent.insert_range(op->getResults());
      }
      if (joins) {
        group.members.push_back(op);
        deferred = group.deferred.size();
      }
    }
    group.deferred.truncate(deferred);
    return group;
  }

  /// Which way the ops of a slice must walk an axis: forwards, backwards, both or neither.
  static std::pair<bool, bool> directionsOf(ArrayRef<Operation *> ops, StringAttr axis) {
    std::pair ways(false, false);
    for (Operation *op : ops) {
      auto scan = dyn_cast<tile::ScanOp>(op);
      auto sparse = dyn_cast<tile::SparseOp>(op);
      if ((isa<tile::ScanOp, tile::TopKOp>(op) && axesCrossedBy(op).front() == axis) ||
          (sparse && sparse.getAxisAttr() == axis))
        (scan && scan.getReverse() ? ways.second : ways.first) = true;
    }
    return ways;
  }

  Slice sliceOf(ArrayRef<Operation *> members, StringAttr axis) const {
    Values inputs;
    for (Operation *op : members)
      llvm::append_range(inputs, op->getOperands());
    return {kernel, inputs, axis};
  }

  bool canJoin(Operation *op, const Group &group) const {
    SmallVector<Operation *> all = group.members;
    all.push_back(op);
    if (!llvm::all_of(all, [](Operation *own) { return !hasEffects(own) || isPlainWrite(own); }))
      return false;
    // What is overwritten in place may be needed by a later loop.
    if (hasEffects(op) && !llvm::all_of(group.members, hasEffects) && !isScratch(tensorOf(op)) &&
        llvm::any_of(tensorOf(op).getUsers(), llvm::IsaPred<tile::LoadOp>))
      return false;
    Slice slice = sliceOf(all, idOf(group.axis));
    llvm::append_range(all, slice.ops);
    auto [forwards, backwards] = directionsOf(all, idOf(group.axis));
    return !slice.carrier && !(forwards && backwards) &&
           llvm::none_of(slice.ops, llvm::IsaPred<tile::AtomicOp>);
  }

  /// Whether a member writes, in some step, what `load` reads in a later one.
  static bool isOverwritten(tile::LoadOp load, const Group &group) {
    auto isOwnPosition = [&](Value index) {
      Affine sum(index);
      return sum.tiles.empty() && sum.soleAxis() == idOf(group.axis);
    };
    return !isScratch(load.getTensor()) && llvm::any_of(group.members, [&](Operation *op) {
      return hasEffects(op) && tensorOf(op) &&
             tile::baseOf(tensorOf(op)) == tile::baseOf(load.getTensor()) &&
             !(llvm::equal(indicesOf(op), load.getIndices()) &&
               llvm::any_of(load.getIndices(), isOwnPosition));
    });
  }

  /// Whether computing an op again takes a loop of its own.
  bool isCostly(Operation *op) const {
    return isa<scf::ForOp, scf::WhileOp>(op) ||
           (!isa<tile::ScanOp>(op) && llvm::any_of(axesCrossedBy(op), [&](StringAttr axis) {
             return isWhole(kernel, axis);
           }));
  }

  /// A costly value that each step of an outer derived loop would compute anew, or null.
  Value findRepeated(const Group &group, const Slice &slice) const {
    Operation *outer = group.members.front()->getParentOp();
    while (outer && !outer->hasAttr(kDerived))
      outer = outer->getParentOp();
    for (Operation *op : llvm::concat<Operation *const>(group.members, slice.ops))
      for (Value input : outer && outer->isAncestor(op) ? inputsOf(op) : Values())
        if (!outer->isAncestor(input.getParentBlock()->getParentOp()) &&
            llvm::any_of(Slice(kernel, input, idOf(group.axis)).ops,
                         [&](Operation *own) { return isCostly(own); }))
          return input;
    return {};
  }

  /// A sum whose extreme is taken here, and that a later loop compares with something. Computed
  /// again it might round otherwise, and then equal no extreme of its own. Or null.
  Value findCompared(const Group &group, const Slice &slice) const {
    for (Operation *op : group.members) {
      auto reduce = dyn_cast<tile::ReduceOp>(op);
      if (!(reduce ? reduce.getKind() != tile::ReduceKind::Sum : isa<tile::TopKOp>(op)))
        continue;
      Value x = op->getOperand(0);
      bool isInexact = llvm::any_of(Slice(kernel, x, idOf(group.axis)).ops, [](Operation *own) {
        auto sum = dyn_cast<tile::ReduceOp>(own);
        return isa<FloatType>(elementOf(own->getResult(0))) &&
               (sum ? sum.getKind() == tile::ReduceKind::Sum
                    : isa<tile::DotOp, tile::ScanOp, scf::ForOp>(own));
      });
      auto isUsedLater = [&](auto &self, Operation *user) -> bool {
        return !llvm::is_contained(group.members, user) &&
               (!slice.ops.contains(user) ||
                llvm::any_of(user->getUsers(), [&](Operation *next) { return self(self, next); }));
      };
      if (isInexact && llvm::any_of(x.getUsers(), [&](Operation *user) {
            auto map = dyn_cast<tile::MapOp>(user);
            return map && tile::isComparison(map.getKind()) && group.dependent.contains(map) &&
                   isUsedLater(isUsedLater, user);
          }))
        return x;
    }
    return {};
  }

  /// Builds the root's loop, or else removes one thing that stands in its way.
  LogicalResult derive(Operation *root) {
    StringAttr axis = chooseAxis(root);
    Slice own = sliceOf(root, axis);
    if (own.carrier)
      return carryInMemory(kernel, own.carrier);
    SmallVector<Operation *> all(own.ops.begin(), own.ops.end());
    all.push_back(root);
    if (directionsOf(all, axis) == std::pair(true, true)) {
      auto scan = *llvm::find_if(all, [&](Operation *op) {
        return isa<tile::ScanOp>(op) && axesCrossedBy(op).front() == axis;
      });
      for (Value result : scan->getResults())
        if (!result.use_empty() && failed(spill(kernel, result)))
          return failure();
      return success();
    }

    Group group = gather(root, axis);
    Slice slice = sliceOf(group.members, axis);
    for (Operation *op : slice.ops)
      if (auto load = dyn_cast<tile::LoadOp>(op);
          load && (isStale(kernel, load, group.members.back(), group.members) ||
                   isOverwritten(load, group)))
        return spill(kernel, load);
    if (Value compared = findCompared(group, slice))
      return spill(kernel, compared);
    if (Value repeated = findRepeated(group, slice); repeated && trySpill(kernel, repeated))
      return success();
    llvm::copy_if(slice.ops, std::back_inserter(group.slice),
                  [&](Operation *op) { return !group.dependent.contains(op->getResult(0)); });
    group.isReversed = directionsOf(group.slice, axis).second;
    buildLoop(kernel, group)->setAttr(kDerived, UnitAttr::get(kernel->getContext()));
    return success();
  }

  Kernel kernel;
};

} // namespace

LogicalResult deriveLoops(Kernel kernel) {
  if (llvm::none_of(kernel.axes(), [&](auto axis) { return isWhole(kernel, axis.getId()); }))
    return success();
  return Deriver(kernel).run();
}

} // namespace hkc::loops
