// Checks and reads the elements of constant temps.

#include "hkc/Dialect/Tile/Contents.h"

#include "hkc/Dialect/Tile/Numbers.h"

#include "mlir/IR/DialectResourceBlobManager.h"

using namespace mlir;

namespace hkc::tile {

static std::optional<ArrayRef<char>> rawDataOf(Attribute contents) {
  if (auto dense = dyn_cast<DenseIntOrFPElementsAttr>(contents); dense && !dense.isSplat())
    return dense.getRawData();
  auto resource = dyn_cast<DenseResourceElementsAttr>(contents);
  if (!resource)
    return std::nullopt;
  ShapedType type = resource.getType();
  size_t each = type.getElementType().isIntOrFloat()
                    ? llvm::divideCeil(type.getElementTypeBitWidth(), 8)
                    : sizeof(int64_t);
  if (resource.getData().size() != each * type.getNumElements())
    return std::nullopt;
  return resource.getData();
}

std::optional<std::string> bytesOf(Attribute contents) {
  std::optional<ArrayRef<char>> raw = rawDataOf(contents);
  auto dense = dyn_cast<DenseElementsAttr>(contents);
  if (raw && dense && dense.getElementType().isInteger(1))
    return std::string(dense.value_begin<bool>(), dense.value_end<bool>());
  return raw ? std::optional(std::string(raw->begin(), raw->end())) : std::nullopt;
}

LogicalResult verifyContents(TempOp temp) {
  Attribute given = temp->getAttr(kContents);
  if (!given)
    return success();
  auto contents = dyn_cast<ElementsAttr>(given);
  Type element = temp.getType().getElementType();
  if (!contents || contents.getElementType() != element || !hasFormat(element) ||
      widthOf(formatOf(element)) == 4 || !rawDataOf(contents) || contents.empty() ||
      !llvm::equal(llvm::map_range(temp.getSizes(), constantInteger),
                   contents.getShapedType().getShape()))
    return temp.emitOpError("needs contents that list each element, in its own type and shape");
  return success();
}

} // namespace hkc::tile
