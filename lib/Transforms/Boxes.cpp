// The copy engine's conditions.

#include "Boxes.h"

#include "hkc/Analysis/Loops.h"
#include "hkc/Analysis/Ordering.h"
#include "hkc/Analysis/Tasks.h"
#include "hkc/Transforms/Expr.h"

using namespace mlir;

namespace hkc {

constexpr size_t kMostBoxDims = 5;
/// A fixed swizzle repeats after this many rows. A slab must start on 128 bytes.
constexpr int64_t kSwizzledRows = 8, kLeastSlabRows = 4;

bool isBox(Kernel kernel, Value tensor, ValueRange indices, Type type, size_t rank, bool asPairs) {
  TensorFacts facts = Kernel::facts(tensor);
  // Its coordinates have 32 bits. Tensor maps describe this rank's tensors.
  if (!kernel.target().tma || tensor != tile::baseOf(tensor) ||
      (kernel.isTask() && !isFed(kernel, tensor)) || !kernel.narrow() || !facts.aligned ||
      indices.size() < 2 || indices.size() > kMostBoxDims || tile::axesOf(type).size() != rank ||
      tile::elementOf(type).getIntOrFloatBitWidth() < (asPairs ? 4 : 8))
    return false;
  auto tiled =
      llvm::filter_to_vector(indices, [](Value v) { return isa<tile::TileType>(v.getType()); });
  return tiled.size() == rank && isa<tile::TileType>(indices[facts.unitDim].getType()) &&
         llvm::all_of(tiled, [](Value index) {
           return tile::axesOf(index.getType()).size() == 1 && !Affine(index).soleAxis().empty();
         });
}

/// Whether a branch outside the kernel's own loops gives this scalar.
static bool isChosenForPoint(Value value) {
  auto branch = value.getDefiningOp<scf::IfOp>();
  auto loop = branch ? branch->getParentOfType<LoopLikeOpInterface>() : nullptr;
  return branch && !isa<tile::TileType>(value.getType()) &&
         (!loop || loop->hasAttr(block::kParallel));
}

static bool areKnownToProducer(SetVector<Value> needed) {
  for (size_t next = 0; next < needed.size(); ++next) {
    Value value = needed[next];
    if (Operation *op = value.getDefiningOp(); op && isRepeatable(op))
      needed.insert_range(op->getOperands());
    else if (isChosenForPoint(value))
      needed.insert_range(sourcesOf(cast<OpResult>(value)));
    // A producer carries for itself which of the grid's points is next.
    else if (auto loop = dyn_cast<scf::ForOp>(value.getParentBlock()->getParentOp());
             !op && !stepsOf(value) && loop && loop->hasAttr(block::kParallel))
      needed.insert_range(
          ArrayRef{loop.getTiedLoopInit(cast<BlockArgument>(value))->get(),
                   loop.getTiedLoopYieldedValue(cast<BlockArgument>(value))->get()});
    else if (op || !(stepsOf(value) || isa<tile::KernelOp>(value.getParentBlock()->getParentOp())))
      return false;
  }
  return true;
}

bool isKnownToProducer(block::LoadOp load, bool byLanes) {
  SetVector<Value> needed;
  if (byLanes)
    needed.insert_range(load->getOperands());
  for (Value index : load.getIndices())
    needed.insert_range(llvm::make_first_range(Affine(index).scalars));
  for (Operation *op = load->getParentOp(); !isa<tile::KernelOp>(op); op = op->getParentOp()) {
    if (auto loop = dyn_cast<scf::ForOp>(op))
      needed.insert_range(op->getOperands().take_front(loop.getNumControlOperands()));
    else if (isa<scf::IfOp>(op))
      needed.insert(op->getOperand(0));
    else
      return false;
  }
  return areKnownToProducer(std::move(needed)) && !mayChange(load.getTensor());
}

bool producerKeepsStep(Kernel kernel) {
  SetVector<Value> needed;
  WalkResult walked = kernel->walk([&](Operation *op) {
    if (auto loop = dyn_cast<scf::ForOp>(op))
      needed.insert_range(op->getOperands().take_front(loop.getNumControlOperands()));
    else if (isa<scf::IfOp>(op))
      needed.insert(op->getOperand(0));
    return isa<scf::WhileOp, block::MeetOp>(op) ? WalkResult::interrupt() : WalkResult::advance();
  });
  return !walked.wasInterrupted() && areKnownToProducer(std::move(needed));
}

bool fillsSlabs(Kernel kernel, Type type, StringRef major) {
  int64_t bits = std::max(tile::elementOf(type).getIntOrFloatBitWidth(), 4U);
  return !major.empty() && kernel.extent(major) * bits % (8 * 2 * kVectorBytes) == 0 &&
         kernel.numElements(type) / kernel.extent(major) % kLeastSlabRows == 0 &&
         kernel.numElements(type) * bits % (8 * kSwizzledRows * kBoxRowBytes) == 0;
}

Operation *startOfRoles(Kernel kernel) {
  Operation *last = &kernel.body().front();
  for (Operation &op : kernel.body())
    if (isa<tile::ShapeOp, tile::RequireOp, block::WorkgroupOp, block::RingOp>(op))
      last = &op;
  return last;
}

static void makeResident(block::LoadOp load, block::AllocOp alloc) {
  if (LoopSchedule loop(load->getParentOp()); loop.hasDots)
    alloc.setSlots(loop.stages);
  alloc.setResident(true);
}

void copyInProducer(ImplicitLocOpBuilder &b, block::LoadOp load, block::AllocOp alloc,
                    Layout layout) {
  Kernel kernel = load->getParentOfType<tile::KernelOp>();
  // The producer's layouts then meet none of the other waves'.
  Positional positional(kernel.op);
  IRMapping own;
  auto repeat = [&](auto &self, Value value) -> Value {
    if (!positional(value) && !own.contains(value)) {
      Operation *op = value.getDefiningOp();
      for (Value operand : op->getOperands())
        self(self, operand);
      OpBuilder(op).clone(*op, own);
    }
    return own.lookupOrDefault(value);
  };
  auto repeatAll = [&](ValueRange values) {
    return llvm::map_to_vector(values, [&](Value value) { return repeat(repeat, value); });
  };
  layout.waves = withCopies(layout.waves, kernel.waves());
  makeResident(load, alloc);
  block::CopyOp::create(b, load.getTensor(), repeatAll(load.getIndices()),
                        repeatAll(load.getMasks()), alloc,
                        block::LayoutAttr::get(b.getContext(), layout), Value());
}

block::CopyBoxOp copyBox(ImplicitLocOpBuilder &b, block::LoadOp load, block::AllocOp alloc) {
  SmallVector<Value> corner;
  SmallVector<StringRef> axes;
  for (Value index : load.getIndices()) {
    Affine sum(index);
    corner.push_back(scalarPart(b, sum));
    axes.push_back(sum.soleAxis());
  }
  makeResident(load, alloc);
  return block::CopyBoxOp::create(b, load.getTensor(), corner, alloc, Value(),
                                  b.getStrArrayAttr(axes));
}

SharedLayout slabLayout(Kernel kernel, Type type, StringRef major, StringRef minor) {
  int bytes = block::bytesOf(type);
  Digit pair = tile::elementOf(type).getIntOrFloatBitWidth() == 4 ? Digit{major, 2, 1} : Digit{};
  Digits row = without(digitsOf(major, kernel.extent(major)), pair);
  llvm::erase_if(row, [&](Digit d) { return d.extent != 2; });
  row.truncate(std::min<size_t>(row.size(), llvm::Log2_32(kBoxRowBytes / bytes)));
  SharedLayout layout{row, fixedSwizzle(int(countOf(row)) * bytes, bytes)};
  layout.digits.append(digitsOf(minor, kernel.extent(minor)));
  layout.digits.append(without(without(kernel.digits(type, major), pair), layout.digits));
  return layout;
}

} // namespace hkc
