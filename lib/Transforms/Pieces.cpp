// A piece is what the lower digits of a buffer count through. Each read becomes a loop that writes
// one piece, and takes from it the elements that lie there.

#include "Pieces.h"

#include "hkc/Transforms/Expr.h"

using namespace mlir;

namespace hkc {

/// The one op that fills a buffer, with a whole tile or with a row; or null.
static Operation *writerOf(block::AllocOp alloc) {
  auto writes =
      llvm::filter_to_vector(alloc->getUsers(), llvm::IsaPred<block::WriteOp, block::WritePartOp>);
  return writes.size() == 1 ? writes.front() : nullptr;
}

static int64_t lengthAlong(const SharedLayout &shared, StringRef axis) {
  return countOf(llvm::filter_to_vector(shared.digits, [&](Digit d) { return d.axis == axis; }));
}

/// Whether a tile comes from more than loads and arithmetic, and so cannot be loaded in parts.
static bool isMadeOnChip(Value value) {
  SetVector<Value> sources;
  sources.insert(value);
  for (size_t next = 0; next < sources.size(); ++next) {
    Operation *op = sources[next].getDefiningOp();
    if (isa_and_present<block::DotOp, block::GatherOp, block::ScanOp, scf::ForOp>(op))
      return true;
    if (isa_and_present<tile::MapOp, block::ConvertOp, block::RenameOp>(op))
      sources.insert_range(op->getOperands());
  }
  return false;
}

bool canCut(block::AllocOp alloc) {
  auto isWhole = [](Value value) {
    const Layout *layout = block::layoutOf(value);
    return !layout || layout->sliceAxis.empty();
  };
  Operation *write = writerOf(alloc);
  if (!write || alloc.getSlots() != 1 || alloc.getFixed() || alloc.getResident())
    return false;
  Value source = write->getOperand(0);
  if (!block::layoutOf(source) || !isWhole(source) ||
      llvm::is_contained(block::axisNames(source.getType()), block::kWaveAxis) ||
      llvm::is_contained(block::axisNames(source.getType()), block::kThreadAxis))
    return false;
  if (auto part = dyn_cast<block::WritePartOp>(write))
    for (StringRef axis : part.getAxes().getAsValueRange<StringAttr>())
      if (lengthAlong(alloc.getLayout().getValue(), axis) != 1)
        return false;
  bool fitsAlone = block::slotBytes(alloc) <=
                   Kernel(alloc->getParentOfType<tile::KernelOp>()).target().sharedBytes;
  return llvm::all_of(alloc->getUsers(), [&](Operation *user) {
    if (user == write)
      return true;
    auto read = dyn_cast<block::ReadOp>(user);
    if (!isa<block::GatherOp>(user) && !(read && block::pairDigitOf(read).replicates()))
      return false;
    // A dot's operand that alone outgrows shared memory belongs in a loop that loads it, if there
    // can be one.
    bool isOperand =
        read && llvm::any_of(read->getUsers(), llvm::IsaPred<block::DotOp, block::ScaledOp>);
    return user->getBlock() == write->getBlock() && write->isBeforeInBlock(user) &&
           isWhole(user->getResult(0)) && (!isOperand || fitsAlone || isMadeOnChip(source));
  });
}

static void readInPieces(Kernel kernel, block::AllocOp whole, const SharedLayout &piece,
                         Operation *reader) {
  ImplicitLocOpBuilder b(reader->getLoc(), reader);
  Value source = writerOf(whole)->getOperand(0);
  Type type = reader->getResult(0).getType();
  // What is computed from a tile that has a layout stays in the threads that take the result.
  auto placed = [&](Value value) {
    Operation *op = value.getDefiningOp();
    if (op && llvm::any_of(op->getOperands(), [](Value v) { return block::layoutOf(v); }))
      value.setType(block::withLayout(value.getType(), *block::layoutOf(type)));
    return value;
  };
  auto map = [&](tile::MapKind kind, ValueRange inputs, Type element) {
    Type own = tile::valueType(tile::unionOfAxes(inputs.getTypes()), element);
    return Expr(b, placed(tile::MapOp::create(b, own, kind, inputs)));
  };

  llvm::MapVector<StringRef, Value> positions;
  if (auto gather = dyn_cast<block::GatherOp>(reader))
    for (auto [axis, position] :
         llvm::zip(gather.getAxes().getAsValueRange<StringAttr>(), gather.getPositions()))
      positions[axis] = position;
  SmallVector<StringRef> cutAxes, rowAxes;
  ValueRange rows;
  if (auto part = dyn_cast<block::WritePartOp>(writerOf(whole))) {
    llvm::append_range(rowAxes, part.getAxes().getAsValueRange<StringAttr>());
    rows = part.getBegins();
  }
  SmallVector<Value> lowers, uppers, steps;
  for (StringRef axis : block::axisNames(source.getType())) {
    int64_t length = lengthAlong(piece, axis);
    if (length == lengthAlong(whole.getLayout().getValue(), axis))
      continue;
    cutAxes.push_back(axis);
    lowers.push_back(Expr(b, b.getI64Type(), 0));
    uppers.push_back(Expr(b, b.getI64Type(), kernel.extent(axis)));
    steps.push_back(Expr(b, b.getI64Type(), length));
    if (!positions.contains(axis))
      positions[axis] =
          block::PositionOp::create(b, tile::valueType(b.getStringAttr(axis), b.getI64Type()));
  }

  Value buffer = createBuffer(b, whole.getLoc(), type, piece);
  Value start = Expr(b, tile::elementOf(type), 0);
  if (isa<tile::TileType>(type))
    start = tile::BroadcastOp::create(b, type, start);
  scf::LoopNest nest = scf::buildLoopNest(
      b, b.getLoc(), lowers, uppers, steps, start,
      [&](OpBuilder &, Location, ValueRange begins, ValueRange found) {
        SmallVector<Value> corner(rows);
        llvm::append_range(corner, begins);
        block::WritePartOp::create(
            b, source, buffer,
            b.getStrArrayAttr(llvm::to_vector(llvm::concat<StringRef>(rowAxes, cutAxes))), corner);
        // A gather drops the digits that its buffer lacks.
        Value read = block::GatherOp::create(b, type, buffer,
                                             b.getStrArrayAttr(llvm::to_vector(positions.keys())),
                                             llvm::to_vector(positions.values()));
        for (auto [axis, begin] : llvm::zip(cutAxes, begins)) {
          // Of the pieces that do not begin beyond an element, its own comes last.
          Expr isReached = map(tile::MapKind::Ge, {positions[axis], begin}, b.getI1Type());
          read = map(tile::MapKind::Select, {isReached, read, found[0]}, tile::elementOf(type));
          read.setType(type);
        }
        return scf::ValueVector{read};
      });
  reader->replaceAllUsesWith(nest.results);
  reader->erase();
}

void cutIntoPieces(Kernel kernel, block::AllocOp alloc, int64_t bytes) {
  SharedLayout piece = alloc.getLayout().getValue();
  while (piece.numElements() * block::bytesOf(alloc.getType()) > bytes)
    piece.digits.pop_back();
  piece.swizzle.truncate(
      std::min<size_t>(piece.swizzle.size(), llvm::Log2_64(piece.linearElements())));
  Operation *write = writerOf(alloc);
  for (Operation *user : llvm::to_vector(alloc->getUsers()))
    if (user != write)
      readInPieces(kernel, alloc, piece, user);
  write->erase();
  alloc.erase();
}

} // namespace hkc
