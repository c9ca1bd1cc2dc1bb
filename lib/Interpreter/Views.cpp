// A view changes where a tensor starts, its shape and its strides, and nothing else.

#include "Views.h"

#include "llvm/Support/CheckedArithmetic.h"

#include <cstring>

using namespace mlir;

namespace hkc::interpreter {

std::string spell(ArrayRef<int64_t> shape) {
  return llvm::formatv("[{0:$[, ]}]", llvm::make_range(shape.begin(), shape.end()));
}

static LogicalResult slice(tile::ViewOp op, Evaluate evaluate, Memory &memory) {
  std::vector<int64_t> starts = evaluate(op.getStarts()), counts = evaluate(op.getCounts()),
                       steps = evaluate(op.getSteps());
  std::vector<int64_t> shape = std::exchange(memory.shape, {}),
                       strides = std::exchange(memory.strides, {});
  int64_t offset = 0;
  for (auto [dim, extent] : llvm::enumerate(shape)) {
    __int128 last = starts[dim] + (__int128(counts[dim]) - 1) * steps[dim];
    auto [low, high] = std::minmax({__int128(starts[dim]), last});
    if (counts[dim] < 0 || (counts[dim] > 0 && (low < 0 || steps[dim] == 0 || high >= extent)))
      return emitError(op.getLoc()) << "this view reaches outside dimension " << dim
                                    << " of a tensor with the shape " << spell(shape);
    offset += counts[dim] > 0 ? starts[dim] * strides[dim] : 0;
    if (op.getKept()[dim]) {
      memory.shape.push_back(counts[dim]);
      memory.strides.push_back(strides[dim] * (counts[dim] > 1 ? steps[dim] : 1));
    }
  }
  int64_t width = tile::widthOf(tile::formatOf(op.getType()));
  if (width == 4 && offset % 2 != 0)
    return emitError(op.getLoc(), "this view starts in the middle of a byte");
  memory.data += width == 4 ? offset / 2 : offset * ((width + 7) / 8);
  memory.offset += offset;
  return success();
}

/// Nothing if a dimension is negative, or the count overflows.
static std::optional<int64_t> countElements(ArrayRef<int64_t> shape) {
  std::optional<int64_t> count = llvm::is_contained(shape, 0) ? 0 : 1;
  for (int64_t extent : shape)
    count = count && extent >= 0 ? llvm::checkedMul(*count, extent) : std::nullopt;
  return count;
}

static LogicalResult reshape(tile::ReshapeOp op, const std::vector<int64_t> &shape,
                             Memory &memory) {
  auto refuse = [&] {
    return emitError(op.getLoc()) << "a tensor with the shape " << spell(memory.shape)
                                  << " cannot be reshaped to " << spell(shape) << ": ";
  };
  std::optional<int64_t> count = countElements(shape);
  if (!count || count != countElements(memory.shape))
    return refuse() << "the number of elements differs";
  // From the last dimension on, each takes its elements out of a run that is evenly spaced.
  std::vector<int64_t> strides(shape.size());
  int64_t stride = 1, run = 1;
  for (size_t dim = shape.size(), old = memory.shape.size(); dim-- > 0;) {
    while (count != 0 && run % shape[dim] != 0) {
      if (memory.shape[--old] == 1)
        continue;
      if (run == 1)
        stride = memory.strides[old];
      else if (memory.strides[old] != stride * run)
        return refuse() << "its strides " << spell(memory.strides) << " would need a copy";
      run *= memory.shape[old];
    }
    strides[dim] = stride;
    if (count != 0) {
      stride *= shape[dim];
      run /= shape[dim];
    }
  }
  memory.shape = shape;
  memory.strides = strides;
  return success();
}

LogicalResult applyView(Operation *op, Evaluate evaluate, Memory &memory) {
  if (auto view = dyn_cast<tile::ViewOp>(op))
    return slice(view, evaluate, memory);
  if (auto reshaped = dyn_cast<tile::ReshapeOp>(op))
    return reshape(reshaped, evaluate(reshaped.getSizes()), memory);
  const Memory before = memory;
  for (auto [dim, from] : llvm::enumerate(cast<tile::PermuteOp>(op).getOrder())) {
    memory.shape[dim] = before.shape[from];
    memory.strides[dim] = before.strides[from];
  }
  return success();
}

FailureOr<Bits> readElement(tile::ReadOp op, const Memory &memory,
                            const UnwrittenReads &unwritten) {
  if (const Shadow *shadow = memory.shadow) {
    size_t cell = shadow->origin + memory.offset;
    if (!shadow->isWritten.empty() && !shadow->isWritten[cell])
      return emitError(op.getLoc())
             << "this reads " << shadow->describe(cell) << ", which nothing has written";
    if (Taint taint = shadow->taints.lookup(cell))
      return emitError(unwritten.sourceOf(taint)->getLoc())
             << unwritten.describe(taint) << ", and the program's condition depends on it";
  }
  Format format = tile::formatOf(op.getType());
  Bits bits = 0;
  std::memcpy(&bits, memory.data, llvm::divideCeil(tile::widthOf(format), 8));
  return format == Format::Bool ? Bits(bits != 0) : tile::wrap(bits, format);
}

} // namespace hkc::interpreter
