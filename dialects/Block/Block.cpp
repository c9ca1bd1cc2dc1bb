// The block dialect: its registration, and the text form of layouts.

#include "hkc/Dialect/Block/Block.h"

#include "mlir/IR/DialectImplementation.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace hkc;
using namespace hkc::block;

#include "hkc/Dialect/Block/BlockDialect.cpp.inc"
#define GET_ATTRDEF_CLASSES
#include "hkc/Dialect/Block/BlockAttrs.cpp.inc"
#define GET_TYPEDEF_CLASSES
#include "hkc/Dialect/Block/BlockTypes.cpp.inc"
#define GET_OP_CLASSES
#include "hkc/Dialect/Block/BlockOps.cpp.inc"

namespace {
/// Layouts are long and recur, so they are printed once, above the module.
struct Aliases : OpAsmDialectInterface {
  using OpAsmDialectInterface::OpAsmDialectInterface;
  AliasResult getAlias(Attribute attribute, raw_ostream &os) const override {
    if (!isa<LayoutAttr>(attribute))
      return AliasResult::NoAlias;
    os << "layout";
    return AliasResult::FinalAlias;
  }
};
} // namespace

void BlockDialect::initialize() {
  addAttributes<
#define GET_ATTRDEF_LIST
#include "hkc/Dialect/Block/BlockAttrs.cpp.inc"
      >();
  addTypes<
#define GET_TYPEDEF_LIST
#include "hkc/Dialect/Block/BlockTypes.cpp.inc"
      >();
  addOperations<
#define GET_OP_LIST
#include "hkc/Dialect/Block/BlockOps.cpp.inc"
      >();
  addInterfaces<Aliases>();
}

static void printDigits(AsmPrinter &printer, ArrayRef<Digit> digits) {
  Digits runs;
  for (const Digit &digit : digits) {
    if (!runs.empty() && runs.back().axis == digit.axis && runs.back().extent % 2 == 0 &&
        llvm::isPowerOf2_64(runs.back().extent) &&
        runs.back().extent * runs.back().stride == digit.stride)
      runs.back().extent *= digit.extent;
    else
      runs.push_back(digit);
  }
  printer << '[';
  llvm::interleaveComma(runs, printer, [&](const Digit &run) {
    printer << (run.replicates() ? "_" : run.axis) << ':' << run.extent;
    if (run.stride > 1)
      printer << '*' << run.stride;
  });
  printer << ']';
}

/// Parses a name into a string that lives as long as the context.
static ParseResult parseAxis(AsmParser &parser, StringRef &axis) {
  if (parser.parseKeyword(&axis))
    return failure();
  axis = axis == "_" ? StringRef() : StringAttr::get(parser.getContext(), axis).getValue();
  return success();
}

static ParseResult parseDigits(AsmParser &parser, Digits &digits) {
  return parser.parseCommaSeparatedList(AsmParser::Delimiter::Square, [&]() -> ParseResult {
    StringRef axis;
    int64_t extent = 0, stride = 1;
    if (parseAxis(parser, axis) || parser.parseColon() || parser.parseInteger(extent) ||
        (succeeded(parser.parseOptionalStar()) && parser.parseInteger(stride)))
      return failure();
    if (extent < 1 || stride < 1 || extent > INT32_MAX || stride > INT32_MAX)
      return parser.emitError(parser.getCurrentLocation(),
                              "extents and strides are positive, and have 32 bits");
    for (Digit digit : digitsOf(axis, extent)) {
      digit.stride *= axis.empty() ? 0 : stride;
      digits.push_back(digit);
    }
    return success();
  });
}

void LayoutAttr::print(AsmPrinter &printer) const {
  const Layout &layout = getValue();
  printDigits(printer << "<registers ", layout.registers);
  printDigits(printer << ", lanes ", layout.lanes);
  printDigits(printer << ", waves ", layout.waves);
  printer << ", vector " << layout.vector;
  if (!layout.sliceAxis.empty())
    printer << ", slice " << layout.sliceAxis << ' ' << layout.sliceBegin;
  printer << '>';
}

Attribute LayoutAttr::parse(AsmParser &parser, Type) {
  Layout layout;
  auto field = [&](StringRef name, Digits &digits) {
    return parser.parseKeyword(name) || parseDigits(parser, digits) || parser.parseComma();
  };
  if (parser.parseLess() || field("registers", layout.registers) || field("lanes", layout.lanes) ||
      field("waves", layout.waves) || parser.parseKeyword("vector") ||
      parser.parseInteger(layout.vector))
    return {};
  if (succeeded(parser.parseOptionalComma()) &&
      (parser.parseKeyword("slice") || parseAxis(parser, layout.sliceAxis) ||
       parser.parseInteger(layout.sliceBegin)))
    return {};
  return parser.parseGreater() ? Attribute()
                               : parser.getChecked<LayoutAttr>(parser.getContext(), layout);
}

void SharedAttr::print(AsmPrinter &printer) const {
  printDigits(printer << '<', getValue().digits);
  printer << ", swizzle [";
  llvm::interleaveComma(getValue().swizzle, printer);
  printer << "]>";
}

Attribute SharedAttr::parse(AsmParser &parser, Type) {
  SharedLayout layout;
  if (parser.parseLess() || parseDigits(parser, layout.digits) || parser.parseComma() ||
      parser.parseKeyword("swizzle") ||
      parser.parseCommaSeparatedList(
          AsmParser::Delimiter::Square,
          [&] { return parser.parseInteger(layout.swizzle.emplace_back()); }) ||
      parser.parseGreater())
    return {};
  return parser.getChecked<SharedAttr>(parser.getContext(), layout);
}

const Layout *block::layoutOf(Type type) {
  auto tileType = dyn_cast<tile::TileType>(type);
  auto layout = tileType ? dyn_cast_if_present<LayoutAttr>(tileType.getLayout()) : nullptr;
  return layout ? &layout.getValue() : nullptr;
}

Type block::withLayout(Type type, const Layout &layout) {
  auto tileType = dyn_cast<tile::TileType>(type);
  if (!tileType)
    return type;
  MLIRContext *context = type.getContext();
  return tile::TileType::get(context, tileType.getAxes(), tileType.getElementType(),
                             LayoutAttr::get(context, layout.restrictedTo(axisNames(type))));
}

SmallVector<StringRef> block::axisNames(Type type) {
  return llvm::map_to_vector(tile::axesOf(type), [](StringAttr axis) { return axis.getValue(); });
}

AllocOp block::allocOf(Value buffer) {
  if (auto slot = buffer.getDefiningOp<SlotOp>())
    buffer = slot.getBuffer();
  return buffer.getDefiningOp<AllocOp>();
}

SmallVector<Operation *> block::accessesOf(AllocOp alloc) {
  SmallVector<Operation *> accesses;
  for (Operation *user : alloc->getUsers()) {
    if (isa<SlotOp>(user))
      llvm::append_range(accesses, user->getUsers());
    else
      accesses.push_back(user);
  }
  return accesses;
}

std::optional<Fill> block::fillOf(Operation *op) {
  if (auto box = dyn_cast<CopyBoxOp>(op))
    return Fill{&box.getBufferMutable(), box.getRingMutable()};
  if (auto copy = dyn_cast<CopyOp>(op); copy && allocOf(copy.getBuffer()).getResident())
    return Fill{&copy.getBufferMutable(), copy.getRingMutable()};
  return std::nullopt;
}

Digit block::pairDigitOf(ReadOp read) {
  ArrayRef<Digit> digits = allocOf(read.getBuffer()).getLayout().getValue().digits;
  Type element = tile::elementOf(read.getType());
  return element.isIntOrFloat() && element.getIntOrFloatBitWidth() == 4 && !digits.empty() &&
                 read.getBuffer().getType().getElementType().isUnsignedInteger(8)
             ? Digit{digits.front().axis, 2, 1}
             : Digit();
}

bool block::wavesAreHighest(const Layout &layout, StringRef axis) {
  int64_t least = layout.extent(axis);
  for (const Digit &digit : layout.waves)
    least /= digit.axis == axis ? digit.extent : 1;
  return llvm::all_of(layout.waves, [&](Digit d) { return d.axis != axis || d.stride >= least; });
}

int block::bytesOf(Type type) {
  auto buffer = dyn_cast<BufferType>(type);
  Type element = buffer ? buffer.getElementType() : tile::elementOf(type);
  return int(llvm::divideCeil(element.getIntOrFloatBitWidth(), 8));
}

int64_t block::slotBytes(AllocOp alloc) {
  return alloc.getLayout().getValue().numElements() * bytesOf(alloc.getType());
}

std::string block::spell(Type element) {
  if (element.isInteger(1))
    return "bool";
  std::string width = std::to_string(element.getIntOrFloatBitWidth());
  if (element.isInteger())
    return (element.isUnsignedInteger() ? "u" : "i") + width;
  return llvm::TypeSwitch<Type, std::string>(element)
      .Case([](BFloat16Type) { return "bf16"; })
      .Case([](Float8E4M3FNType) { return "f8e4m3"; })
      .Case([](Float8E5M2Type) { return "f8e5m2"; })
      .Case([](Float8E4M3FNUZType) { return "f8e4m3fnuz"; })
      .Case([](Float8E5M2FNUZType) { return "f8e5m2fnuz"; })
      .Case([](Float4E2M1FNType) { return "f4e2m1"; })
      .Case([](Float8E8M0FNUType) { return "e8m0"; })
      .Default([&](Type) { return "f" + width; });
}
