// Takes the ops of `math` that are no `tile.map` from the standard library.

#include "Conversion.h"
#include "hkc/Frontend/Frontend.h"

#include "mlir/IR/TypeUtilities.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;

namespace hkc::from_linalg {

/// In source, on `a`, `b` and `c`. `BITS` is an integer's width before it was widened, and `LEAST`
/// the smallest normal number.
static std::string formulaOf(OpResult result) {
  static const llvm::StringMap<StringRef> table = {
      {"arith.remf", "fmod(a, b)"},
      {"arith.remsi", "fmod(a, b)"},
      {"arith.divsi", "trunc_divide(a, b)"},
      {"math.atan2", "atan2(a, b)"},
      {"math.cbrt", "copysign(pow(f64(abs(a)), f64(1) / 3), a)"},
      {"math.clampf", "minimum(maximum(a, b), c)"},
      {"math.copysign", "copysign(a, b)"},
      {"math.ctlz", "where(a < 0, 0, where(u64(a) >> 32 == 0, 32 + leading_zeros(a), "
                    "leading_zeros(u64(a) >> 32)) - 64 + BITS)"},
      {"math.ctpop", "popcount(u64(a) << (64 - BITS))"},
      {"math.cttz", "min(popcount(~i64(a) & (i64(a) - 1)), BITS)"},
      {"math.fma", "a * b + c"},
      {"math.fpowi", "pow(a, b)"},
      {"math.ipowi", "pow(a, b)"},
      {"math.isnormal", "isfinite(a) and abs(a) >= LEAST"},
      {"math.powf", "pow(a, b)"},
      {"math.round", "where(abs(a - trunc(a)) >= 0.5, trunc(a) + sign(a), trunc(a))"},
      {"math.roundeven", "round(a)"}};
  static const llvm::StringSet<> namesakes = {"acos",  "acosh", "asin", "asinh",    "atan",
                                              "atanh", "ceil",  "cosh", "isfinite", "isinf",
                                              "isnan", "log10", "sinh", "tan",      "trunc"};
  OperationName name = result.getOwner()->getName();
  if (name.getStringRef() == "math.sincos")
    return result.getResultNumber() == 0 ? "sin(a)" : "cos(a)";
  if (name.getDialectNamespace() == "math" && namesakes.contains(name.stripDialect()))
    return (name.stripDialect() + "(a)").str();
  return table.lookup(name.getStringRef()).str();
}

Value callLibrary(tile::Builder &b, OpResult result, ValueRange operands) {
  std::string formula = formulaOf(result), parameters, lets;
  if (formula.empty())
    return {};
  Type given = convertScalarType(getElementTypeOrSelf(result.getOwner()->getOperand(0)));
  lets = llvm::formatv("let BITS = {0}\n", given.getIntOrFloatBitWidth());
  if (auto number = dyn_cast<FloatType>(given))
    lets +=
        llvm::formatv("let LEAST = {0:e17}\n",
                      APFloat::getSmallestNormalized(number.getFloatSemantics()).convertToDouble());
  Values inputs;
  for (auto [name, operand] : llvm::zip(StringRef("abc"), operands)) {
    tile::Format format = tile::formatOf(operand.getType());
    // As a literal, a small exponent makes `pow` a product or a root.
    auto constant = operand.getDefiningOp<tile::ConstantOp>();
    double value = constant ? tile::toDouble(tile::bitsOf(constant.getValue()), format) : 0;
    if (formula == "pow(a, b)" && name == 'b' && isa<FloatType>(given) &&
        llvm::is_contained({1.0, 2.0, 3.0, -1.0, 0.5, -0.5}, value)) {
      lets += llvm::formatv("let b = {0:f1}\n", value);
      continue;
    }
    parameters += llvm::formatv("{0}: {1}, ", name, tile::spellingOf(format));
    inputs.push_back(operand);
  }
  Type type = convertScalarType(getElementTypeOrSelf(result));
  std::string text = llvm::formatv(
      "import \"std/ieee.tile\"\n{0}kernel f({1}out Y: {2}[]) {{ Y[] = {2}({3}) }", lets,
      parameters, tile::spellingOf(tile::formatOf(type.isInteger(1) ? type : computeType(type))),
      formula);
  llvm::SourceMgr sources;
  std::unique_ptr<SourceUnit> unit =
      SourceUnit::parse(llvm::MemoryBuffer::getMemBuffer(text, "math"), sources, *b.getContext());
  OwningOpRef<ModuleOp> module = unit ? unit->generate({}) : nullptr;
  if (!module)
    return {};
  IRMapping copies;
  copies.map((*module->getOps<tile::KernelOp>().begin()).getBody()->getArguments(), inputs);
  Value made;
  module->walk([&](Operation *op) {
    auto lookup = [&](Value value) { return copies.lookup(value); };
    if (auto map = dyn_cast<tile::MapOp>(op))
      copies.map(map,
                 b.map(map.getKind(), llvm::map_to_vector(map.getInputs(), lookup), map.getType()));
    else if (isa<tile::ConstantOp>(op))
      b.clone(*op, copies)->setLoc(b.getLoc());
    else if (isa<tile::StoreOp>(op))
      made = lookup(op->getOperand(0));
  });
  return made;
}

} // namespace hkc::from_linalg
