// The copy engine's conditions.

#include "Boxes.h"

#include "hkc/Analysis/Loops.h"
#include "hkc/Analysis/Ordering.h"
#include "hkc/Transforms/Expr.h"

using namespace mlir;

namespace hkc {

constexpr size_t kMostBoxDims = 5;
/// A fixed swizzle repeats after this many rows. A slab must start on 128 bytes.
constexpr int64_t kSwizzledRows = 8, kLeastSlabRows = 4;

bool isBox(Kernel kernel, Value tensor, ValueRange indices, Type type, size_t rank) {
  TensorFacts facts = Kernel::facts(tensor);
  // Its coordinates have 32 bits. A task has no waves to spare for a producer. Tensor maps
  // describe this rank's tensors.
  if (!kernel.target().tma || tensor != tile::baseOf(tensor) || kernel.isTask() ||
      !kernel.narrow() || !facts.aligned || indices.size() < 2 || indices.size() > kMostBoxDims ||
      tile::axesOf(type).size() != rank || tile::elementOf(type).getIntOrFloatBitWidth() < 8)
    return false;
  auto tiled =
      llvm::filter_to_vector(indices, [](Value v) { return isa<tile::TileType>(v.getType()); });
  return tiled.size() == rank && isa<tile::TileType>(indices[facts.unitDim].getType()) &&
         llvm::all_of(tiled, [](Value index) {
           return tile::axesOf(index.getType()).size() == 1 && !Affine(index).soleAxis().empty();
         });
}

bool isKnownToProducer(block::LoadOp load) {
  SetVector<Value> needed;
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
  for (size_t next = 0; next < needed.size(); ++next) {
    Value value = needed[next];
    if (Operation *op = value.getDefiningOp(); op && isRepeatable(op))
      needed.insert_range(op->getOperands());
    // A producer carries for itself which of the grid's points is next.
    else if (auto loop = dyn_cast<scf::ForOp>(value.getParentBlock()->getParentOp());
             !op && !stepsOf(value) && loop && loop->hasAttr(block::kParallel))
      needed.insert_range(
          ArrayRef{loop.getTiedLoopInit(cast<BlockArgument>(value))->get(),
                   loop.getTiedLoopYieldedValue(cast<BlockArgument>(value))->get()});
    else if (op || !(stepsOf(value) || isa<tile::KernelOp>(value.getParentBlock()->getParentOp())))
      return false;
  }
  return !mayChange(load.getTensor());
}

bool fillsSlabs(Kernel kernel, Type type, StringRef major) {
  int bytes = block::bytesOf(type);
  return !major.empty() && kernel.extent(major) * bytes % (2 * kVectorBytes) == 0 &&
         kernel.numElements(type) / kernel.extent(major) % kLeastSlabRows == 0 &&
         kernel.numElements(type) * bytes % (kSwizzledRows * kBoxRowBytes) == 0;
}

Operation *startOfRoles(Kernel kernel) {
  Operation *last = &kernel.body().front();
  for (Operation &op : kernel.body())
    if (isa<tile::ShapeOp, tile::RequireOp, block::WorkgroupOp, block::RingOp>(op))
      last = &op;
  return last;
}

block::CopyBoxOp copyBox(ImplicitLocOpBuilder &b, block::LoadOp load, block::AllocOp alloc) {
  SmallVector<Value> corner;
  SmallVector<StringRef> axes;
  for (Value index : load.getIndices()) {
    Affine sum(index);
    corner.push_back(scalarPart(b, sum));
    axes.push_back(sum.soleAxis());
  }
  if (LoopSchedule loop(load->getParentOp()); loop.hasDots)
    alloc.setSlots(loop.stages);
  alloc.setResident(true);
  return block::CopyBoxOp::create(b, load.getTensor(), corner, alloc, Value(),
                                  b.getStrArrayAttr(axes));
}

SharedLayout slabLayout(Kernel kernel, Type type, StringRef major, StringRef minor) {
  int bytes = block::bytesOf(type);
  Digits row = digitsOf(major, kernel.extent(major));
  llvm::erase_if(row, [&](Digit d) { return d.extent != 2 || d.stride * bytes >= kBoxRowBytes; });
  SharedLayout layout{row, fixedSwizzle(int(countOf(row)) * bytes, bytes)};
  layout.digits.append(digitsOf(minor, kernel.extent(minor)));
  layout.digits.append(without(kernel.digits(type, major), layout.digits));
  return layout;
}

} // namespace hkc
