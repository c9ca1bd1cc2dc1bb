// Decides which axes are held on chip, and which are walked.

#include "hkc/Loops/Derive.h"

#include "hkc/Loops/Scratch.h"

using namespace mlir;

namespace hkc::loops {

/// A dot's axes that stay on chip: one that it only sums along, any other, and any in a loop.
constexpr int64_t kHeldDepth = 128, kHeldSide = 512, kHeldInLoop = 1024;
/// The least tile along an open axis of a dot, and the shortest axis that is worth a loop.
constexpr int64_t kLeastSide = 16;
constexpr int64_t kShortLengths[] = {32,   128,  256,  512,  768,   1024,  1536, 2048,
                                     3072, 4096, 6144, 8192, 12288, 16384, 32768};
/// From this length on, a row's masks cost enough for a form without them.
constexpr int64_t kLeastExact = 2048;

/// The elements of a tile, where each axis that is not fixed has `open` positions.
static double elementsOf(Kernel kernel, Type type, int64_t open) {
  double elements = 1;
  for (StringAttr axis : tile::axesOf(type))
    elements *= double(kernel.axis(axis).getSize() > 0 ? kernel.axis(axis).getSize() : open);
  return elements;
}

/// Half of a compute unit's registers.
static double heldElements(const Target &target) {
  return 0.5 * target.simds * target.simdRegisters * target.waveSize;
}

static StringAttr longestOf(Kernel kernel, ArrayRef<StringAttr> axes) {
  return *llvm::max_element(axes, [&](StringAttr x, StringAttr y) {
    return kernel.axis(x).getSize() < kernel.axis(y).getSize();
  });
}

void makeWhole(Kernel kernel, StringAttr axis) {
  if (tile::AxisOp op = openingOf(kernel, axis)) {
    tile::Builder b(op);
    op.getLimitMutable().set(endOf(b, kernel, op));
  }
  resizeAxis(kernel, axis, tile::kWholeAxis);
}

AxisList axesToWalk(Kernel kernel, const Target &target) {
  SetVector<StringAttr> walked, inResults;
  auto isDeclared = [&](StringAttr axis) {
    tile::AxisOp op = kernel.axis(axis).getSize() > 0 ? openingOf(kernel, axis) : nullptr;
    return op && constantOf(op.getBegin());
  };
  SmallVector<Operation *> dots;
  kernel->walk([&](Operation *op) {
    if (isMatrixDot(op)) {
      dots.push_back(op);
      inResults.insert_range(axesOf(op->getResult(0)));
    }
  });
  for (Operation *dot : dots) {
    bool isInLoop = !isa<tile::GridOp>(dot->getParentOp());
    bool isAlone = llvm::all_of(axesOf(dot->getResult(0)),
                                [&](StringAttr axis) { return kernel.axis(axis).getSize() == 0; });
    // The matrix units sum along one axis, and the others must be loops.
    if (AxisList summed = axesCrossedBy(dot);
        summed.size() > 1 && !isInLoop && llvm::all_of(summed, [&](StringAttr axis) {
          return isDeclared(axis) || isWhole(kernel, axis);
        }))
      walked.insert_range(llvm::make_filter_range(summed, isDeclared));
    for (StringAttr axis : tile::unionOfAxes(dot->getOperandTypes()))
      if (kernel.axis(axis).getSize() > (isInLoop                               ? kHeldInLoop
                                         : isAlone && !inResults.contains(axis) ? kHeldDepth
                                                                                : kHeldSide) &&
          isDeclared(axis))
        walked.insert(axis);
  }
  kernel->walk([&](Operation *op) {
    for (Value result : dots.empty() ? op->getResults() : ValueRange())
      if (elementsOf(kernel, result.getType(), 1) > heldElements(target))
        walked.insert(longestOf(kernel, axesOf(result)));
    // Columns that are held whole leave no room for a tile of the rows that memory has.
    auto load = dots.empty() ? dyn_cast<tile::LoadOp>(op) : nullptr;
    StringRef along =
        load && !load.getIndices().empty() ? adjacentAxis(load.getIndices().back()) : "";
    if (!along.empty() && kernel.axis(along).getSize() == 0)
      for (StringAttr axis : axesOf(load))
        if (kernel.axis(axis).getSize() > kHeldDepth && isDeclared(axis))
          walked.insert(axis);
  });
  for (auto setting : kernel->getSchedule().getAsRange<tile::SettingAttr>()) {
    StringRef name = setting.getDirective() == "tile" ? setting.getKey() : setting.getSubject();
    auto named = llvm::filter_to_vector(
        kernel.axes(), [&](tile::AxisAttr axis) { return axis.getName() == name; });
    bool isLoop = false;
    kernel->walk([&](Operation *op) {
      isLoop |= op->getAttr(block::kLoopName) == StringAttr::get(op->getContext(), name);
    });
    if (!isLoop && (setting.getTarget().empty() || setting.getTarget() == target.name) &&
        llvm::all_of(named, [&](tile::AxisAttr axis) {
          return isDeclared(axis.getId()) &&
                 setting.getValue() != Builder(kernel.op).getI64IntegerAttr(axis.getSize());
        }))
      for (tile::AxisAttr axis : named)
        walked.insert(axis.getId());
  }
  return AxisList(walked.begin(), walked.end());
}

StringAttr largestFixedAxis(Kernel kernel, const Target &target) {
  // Any tile may have to pass through shared memory, in a type of 32 bits or more.
  double staged = 0, largest = 0;
  AxisList axes, summed;
  kernel->walk([&](Operation *op) {
    for (Value value : llvm::concat<Value>(Values(op->getOperands()), Values(op->getResults()))) {
      if (!isa<tile::TileType>(value.getType()))
        continue;
      double bytes = elementsOf(kernel, value.getType(), isMatrixDot(op) ? kLeastSide : 1) *
                     std::max(elementOf(value).getIntOrFloatBitWidth() / 8.0, 1.0);
      if (isa<tile::DotOp, tile::ReindexOp, tile::ScanOp, tile::TopKOp>(op))
        staged += bytes;
      if (bytes > largest) {
        largest = bytes;
        axes = axesOf(value);
        summed = axesCrossedBy(op);
      }
    }
  });
  bool moves = staged > 0 || axes.size() > 1;
  if (!(moves && staged + largest > target.sharedBytes / 2.0) &&
      largest <= 4 * heldElements(target))
    return {};
  axes.insert(axes.begin(), summed.begin(), summed.end());
  StringAttr longest = longestOf(kernel, axes);
  return kernel.axis(longest).getSize() > kLeastSide ? longest : nullptr;
}

ShortForms addShortForms(Kernel formula, Kernel derived, const Target &target, bool withExact) {
  bool isSteered = llvm::any_of(formula->getSchedule().getAsRange<tile::SettingAttr>(),
                                [](auto setting) { return setting.getDirective() != "batch"; });
  if (isSteered || !formula.body().getOps<tile::WhenOp>().empty())
    return {};
  OwningOpRef<tile::KernelOp> model = formula->clone();
  simplify(*model);
  AxisList whole;
  Value length;
  double widest = 1, streams = 0;
  bool suits = true, crosses = false, exchanges = false;
  model->walk([&](Operation *op) {
    auto axis = dyn_cast<tile::AxisOp>(op);
    if (axis && isWhole(*model, idOf(axis))) {
      whole.push_back(idOf(axis));
      suits &= constantOf(axis.getBegin()) == 0 && (!length || length == axis.getLimit());
      length = axis.getLimit();
    }
    size_t count = wholeAxes(*model, op->getResultTypes()).size();
    suits &= !isMatrixDot(op) && count <= 1;
    if (count)
      widest = std::max(widest, elementsOf(*model, op->getResultTypes()[0], 1) *
                                    (elementOf(op->getResult(0)).isF64() ? 2 : 1));
    streams += count && tensorOf(op);
    auto scan = dyn_cast<tile::ScanOp>(op);
    if (llvm::any_of(axesCrossedBy(op), [&](StringAttr own) { return isWhole(*model, own); })) {
      crosses = true;
      exchanges |= isa<tile::ReindexOp, tile::TopKOp>(op) || (scan && !tile::isRunningSum(scan));
    }
  });
  size_t loops = 0;
  derived->walk([&](scf::ForOp) { ++loops; });
  // One pass is as fast in a loop.
  if (!suits || !length || !crosses || (loops < 2 && !exchanges) ||
      !(length = onHost(*model, length)))
    return {};

  ShortForms made;
  IRMapping toDerived;
  toDerived.map(model->getBody()->getArguments(), derived.body().getArguments());
  OpBuilder builder(gridOf(derived));
  made.length = recompute(builder, length, toDerived);
  constexpr double exchangedBytes = 16;
  double most = std::min(heldElements(target) / std::ceil(std::max(streams, 1.0) / 2),
                         exchanges ? target.sharedBytes / exchangedBytes : INFINITY);
  SymbolTable symbols(derived.op->getParentOp());
  auto add = [&](int64_t size, bool isExact) {
    Kernel form = model->clone();
    for (StringAttr axis : whole) {
      resizeAxis(form, axis, size);
      if (tile::AxisOp op = openingOf(form, axis); isExact) {
        OpBuilder own(op);
        op.getLimitMutable().set(tile::ConstantOp::create(own, op.getLoc(), op.getLimit().getType(),
                                                          own.getI64IntegerAttr(size)));
      }
    }
    size_t own = form.body().getNumArguments();
    form->setParametersAttr(derived->getParameters());
    for (BlockArgument extra : derived.body().getArguments().drop_front(own))
      form.body().addArgument(extra.getType(), extra.getLoc());
    IRMapping toForm;
    toForm.map(derived.body().getArguments(), form.body().getArguments());
    builder.setInsertionPoint(gridOf(form));
    for (BlockArgument extra : derived.body().getArguments().drop_front(own)) {
      for (Value dim : Kernel::shape(extra).getSizes())
        recompute(builder, dim, toForm);
      builder.clone(*Kernel::shape(extra), toForm);
    }
    symbols.insert(form.op);
    made.forms.push_back({size, isExact, form.op});
  };
  for (int64_t size : kShortLengths) {
    if (double(size) * widest > most)
      break;
    if (withExact && size >= kLeastExact)
      add(size, true);
    add(size, false);
  }
  return made;
}

} // namespace hkc::loops
