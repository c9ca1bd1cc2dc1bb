// Registers the tile dialect, and defines its types and the helpers of Tile.h.

#include "hkc/Dialect/Tile/Numbers.h"
#include "hkc/Dialect/Tile/Tile.h"

#include "mlir/IR/DialectImplementation.h"
#include "mlir/IR/Matchers.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

#include "hkc/Dialect/Tile/TileDialect.cpp.inc"
#include "hkc/Dialect/Tile/TileEnums.cpp.inc"
#define GET_ATTRDEF_CLASSES
#include "hkc/Dialect/Tile/TileAttrs.cpp.inc"
#define GET_TYPEDEF_CLASSES
#include "hkc/Dialect/Tile/TileTypes.cpp.inc"
#define GET_OP_CLASSES
#include "hkc/Dialect/Tile/TileOps.cpp.inc"

namespace hkc::tile {

void TileDialect::initialize() {
  addAttributes<
#define GET_ATTRDEF_LIST
#include "hkc/Dialect/Tile/TileAttrs.cpp.inc"
      >();
  addTypes<
#define GET_TYPEDEF_LIST
#include "hkc/Dialect/Tile/TileTypes.cpp.inc"
      >();
  addOperations<
#define GET_OP_LIST
#include "hkc/Dialect/Tile/TileOps.cpp.inc"
      >();
}

Operation *TileDialect::materializeConstant(OpBuilder &builder, Attribute value, Type type,
                                            Location loc) {
  auto typed = dyn_cast<TypedAttr>(value);
  if (!typed || typed.getType() != type || !hasFormat(type))
    return nullptr;
  return ConstantOp::create(builder, loc, type, typed);
}

static bool byName(StringAttr a, StringAttr b) { return a.getValue() < b.getValue(); }

Type TileType::parse(AsmParser &parser) {
  SMLoc position = parser.getCurrentLocation();
  SmallVector<StringAttr> axes;
  auto parseAxis = [&]() -> ParseResult {
    std::string name;
    if (parser.parseKeywordOrString(&name))
      return failure();
    axes.push_back(parser.getBuilder().getStringAttr(name));
    return success();
  };
  Type element;
  Attribute layout;
  if (parser.parseLess() ||
      parser.parseCommaSeparatedList(AsmParser::Delimiter::Square, parseAxis) ||
      parser.parseComma() || parser.parseType(element) ||
      (succeeded(parser.parseOptionalComma()) && parser.parseAttribute(layout)) ||
      parser.parseGreater())
    return {};
  llvm::sort(axes, byName);
  return parser.getChecked<TileType>(position, parser.getContext(), axes, element, layout);
}

void TileType::print(AsmPrinter &printer) const {
  printer << "<[";
  llvm::interleaveComma(getAxes(), printer,
                        [&](StringAttr axis) { printer.printKeywordOrString(axis.getValue()); });
  printer << "], " << getElementType();
  if (getLayout())
    printer << ", " << getLayout();
  printer << ">";
}

LogicalResult TileType::verify(function_ref<InFlightDiagnostic()> emitError,
                               ArrayRef<StringAttr> axes, Type elementType, Attribute) {
  if (axes.empty())
    return emitError() << "a tile needs at least one axis";
  if (!llvm::is_sorted(axes, byName) || llvm::adjacent_find(axes) != axes.end())
    return emitError() << "a tile's axes must be distinct and sorted";
  if (!hasFormat(elementType))
    return emitError() << elementType << " is not an element type of the language";
  return success();
}

static std::optional<Format> findFormat(Type type) {
  if (auto integer = dyn_cast<IntegerType>(type)) {
    bool isUnsigned = integer.isUnsigned();
    if (integer.isSignlessInteger(1))
      return Format::Bool;
    for (auto format : {Format::I64, Format::I32, Format::I16, Format::I8, Format::I4, Format::U64,
                        Format::U32, Format::U16, Format::U8, Format::U4})
      if (!integer.isSigned() && isSigned(format) != isUnsigned &&
          widthOf(format) == integer.getWidth())
        return format;
    return std::nullopt;
  }
  return llvm::TypeSwitch<Type, std::optional<Format>>(type)
      .Case([](Float32Type) { return Format::F32; })
      .Case([](BFloat16Type) { return Format::BF16; })
      .Case([](Float16Type) { return Format::F16; })
      .Case([](Float64Type) { return Format::F64; })
      .Case([](Float8E4M3FNType) { return Format::F8E4M3; })
      .Case([](Float8E5M2Type) { return Format::F8E5M2; })
      .Case([](Float8E4M3FNUZType) { return Format::F8E4M3Fnuz; })
      .Case([](Float8E5M2FNUZType) { return Format::F8E5M2Fnuz; })
      .Case([](Float8E8M0FNUType) { return Format::E8M0; })
      .Case([](Float4E2M1FNType) { return Format::F4E2M1; })
      .Default([](Type) { return std::nullopt; });
}

bool hasFormat(Type type) { return findFormat(type).has_value(); }

Format formatOf(Type type) { return findFormat(elementOf(type)).value_or(Format::I64); }

Type typeOf(Format format, MLIRContext *context) {
  switch (format) {
  case Format::F4E2M1:
    return Float4E2M1FNType::get(context);
  case Format::E8M0:
    return Float8E8M0FNUType::get(context);
  case Format::F8E4M3:
    return Float8E4M3FNType::get(context);
  case Format::F8E5M2:
    return Float8E5M2Type::get(context);
  case Format::F8E4M3Fnuz:
    return Float8E4M3FNUZType::get(context);
  case Format::F8E5M2Fnuz:
    return Float8E5M2FNUZType::get(context);
  case Format::F16:
    return Float16Type::get(context);
  case Format::BF16:
    return BFloat16Type::get(context);
  case Format::F32:
    return Float32Type::get(context);
  case Format::F64:
    return Float64Type::get(context);
  default:
    bool signless = isSigned(format) || format == Format::Bool;
    return IntegerType::get(context, widthOf(format),
                            signless ? IntegerType::Signless : IntegerType::Unsigned);
  }
}

Bits bitsOf(Attribute attribute) {
  if (auto real = dyn_cast<FloatAttr>(attribute))
    return real.getValue().bitcastToAPInt().getZExtValue();
  auto integer = cast<IntegerAttr>(attribute);
  return wrap(integer.getValue().getZExtValue(), formatOf(integer.getType()));
}

TypedAttr attributeOf(Bits bits, Type type) {
  APInt value = APInt(64, bits).zextOrTrunc(type.getIntOrFloatBitWidth());
  if (auto real = dyn_cast<FloatType>(type))
    return FloatAttr::get(type, APFloat(real.getFloatSemantics(), value));
  return IntegerAttr::get(type, value);
}

ArrayRef<StringAttr> axesOf(Type type) {
  auto tile = dyn_cast<TileType>(type);
  return tile ? tile.getAxes() : ArrayRef<StringAttr>();
}

SmallVector<StringAttr> unionOfAxes(TypeRange types) {
  SmallVector<StringAttr> axes;
  for (Type type : types)
    llvm::append_range(axes, axesOf(type));
  llvm::sort(axes, byName);
  axes.erase(llvm::unique(axes), axes.end());
  return axes;
}

Type elementOf(Type type) {
  if (auto tile = dyn_cast<TileType>(type))
    return tile.getElementType();
  if (auto tensor = dyn_cast<TensorType>(type))
    return tensor.getElementType();
  return type;
}

Type valueType(ArrayRef<StringAttr> axes, Type element) {
  if (axes.empty())
    return element;
  SmallVector<StringAttr> sorted(axes);
  llvm::sort(sorted, byName);
  sorted.erase(llvm::unique(sorted), sorted.end());
  return TileType::get(element.getContext(), sorted, element, Attribute());
}

bool isComparison(MapKind kind) { return kind >= MapKind::Eq && kind <= MapKind::Ge; }

bool isRealFunction(MapKind kind) {
  return (kind >= MapKind::Exp && kind <= MapKind::Cos) || kind >= MapKind::Log1p;
}

Value createMap(OpBuilder &builder, Location loc, MapKind kind, ValueRange inputs, Type element) {
  if (isComparison(kind))
    element = builder.getI1Type();
  else if (kind != MapKind::Convert && kind != MapKind::Bitcast)
    element = elementOf(inputs.back().getType());
  Type type = valueType(unionOfAxes(inputs.getTypes()), element);
  return builder.createOrFold<MapOp>(loc, type, kind, inputs);
}

Value createInteger(OpBuilder &builder, Location loc, int64_t value, Type type) {
  if (!type)
    type = builder.getI64Type();
  return ConstantOp::create(builder, loc, type,
                            attributeOf(convert(value, Format::I64, formatOf(type)), type));
}

std::optional<int64_t> constantInteger(Value value) {
  IntegerAttr attribute;
  if (!matchPattern(value, m_Constant(&attribute)))
    return std::nullopt;
  return static_cast<int64_t>(bitsOf(attribute));
}

StringRef nameOf(Location loc) {
  auto named = dyn_cast<NameLoc>(loc);
  return named ? named.getName().getValue() : StringRef();
}

SmallVector<ParameterAttr> parametersOf(Operation *entry) {
  auto kernel = dyn_cast<KernelOp>(entry);
  ArrayAttr parameters = kernel ? kernel.getParameters() : cast<ProgramOp>(entry).getParameters();
  return llvm::to_vector(parameters.getAsRange<ParameterAttr>());
}

} // namespace hkc::tile
