// The hkc dialect's registration, and the verifiers of its attributes.

#include "hkc/Dialect/Hkc/Hkc.h"

#include "hkc/Dialect/Tile/Ranks.h"

#include "mlir/IR/DialectImplementation.h"

using namespace mlir;
using namespace hkc;

#include "hkc/Dialect/Hkc/HkcDialect.cpp.inc"
#include "hkc/Dialect/Hkc/HkcEnums.cpp.inc"
#define GET_ATTRDEF_CLASSES
#include "hkc/Dialect/Hkc/HkcAttrs.cpp.inc"

namespace {
/// The long attributes are printed once, above the module.
struct Aliases : OpAsmDialectInterface {
  using OpAsmDialectInterface::OpAsmDialectInterface;
  AliasResult getAlias(Attribute attribute, raw_ostream &os) const override {
    return TypeSwitch<Attribute, AliasResult>(attribute)
        .Case<FactsAttr, ScheduleAttr, ChoicesAttr>([&](auto own) {
          os << own.getMnemonic();
          return AliasResult::FinalAlias;
        })
        .Default(AliasResult::NoAlias);
  }
};
} // namespace

void HkcDialect::initialize() {
  addAttributes<
#define GET_ATTRDEF_LIST
#include "hkc/Dialect/Hkc/HkcAttrs.cpp.inc"
      >();
  addInterfaces<Aliases>();
}

using Error = function_ref<InFlightDiagnostic()>;

static bool isNumberIn(Attribute value, int64_t least, int64_t most) {
  auto number = dyn_cast<IntegerAttr>(value);
  return number && number.getType().isSignlessInteger(64) && number.getInt() >= least &&
         number.getInt() <= most;
}

static bool isTableOf(Attribute table, function_ref<bool(Attribute)> holds) {
  auto entries = dyn_cast<DictionaryAttr>(table);
  return entries && llvm::all_of(entries, [&](NamedAttribute e) { return holds(e.getValue()); });
}

static LogicalResult verifyRange(Error error, StringRef field, int64_t value, int64_t least,
                                 int64_t most) {
  if (value >= least && value <= most)
    return success();
  return error() << "'" << field << "' must be from " << least << " to " << most;
}

LogicalResult HkcDialect::verifyOperationAttribute(Operation *op, NamedAttribute attribute) {
  Attribute value = attribute.getValue();
  bool fits = StringSwitch<bool>(attribute.getName())
                  .Case(kTarget, isa<TargetAttr>(value))
                  .Case(kFacts, isa<FactsAttr>(value))
                  .Case(kSchedule, isa<ScheduleAttr>(value))
                  .Case(kLaunch, isa<LaunchAttr>(value))
                  .Case(kChoices, isa<ChoicesAttr>(value))
                  .Case(kTask, isa<UnitAttr>(value) || isTableOf(value, llvm::IsaPred<UnitAttr>))
                  .Case(kPieces, isa<UnitAttr>(value))
                  .Case(kPreferred, isa<ScheduleAttr>(value))
                  .Case(kReasons, isTableOf(value, llvm::IsaPred<StringAttr>))
                  .Case("hkc.bundle", isa<StringAttr>(value))
                  .Default(false);
  return fits ? success()
              : op->emitOpError("cannot hold ") << value << " as " << attribute.getName();
}

LogicalResult TensorFactsAttr::verify(Error error, int64_t unitDim, bool aligned, bool) {
  if (aligned && unitDim < 0)
    return error() << "an aligned tensor needs a 'unit_dim'";
  return verifyRange(error, "unit_dim", unitDim, -1, INT32_MAX);
}

LogicalResult FactsAttr::verify(Error error, bool, DictionaryAttr tensors) {
  return isTableOf(tensors, llvm::IsaPred<TensorFactsAttr>)
             ? success()
             : error() << "each of 'tensors' must be a #hkc.tensor";
}

LogicalResult LoopAttr::verify(Error error, StringRef, int64_t stages, Overlap) {
  return verifyRange(error, "stages", stages, 0, kMostStages);
}

LogicalResult GridAttr::verify(Error error, GridOrder, int64_t window, int64_t chunk, StringAttr,
                               BoolAttr, bool, DenseI64ArrayAttr shares) {
  for (int64_t share : shares ? shares.asArrayRef() : ArrayRef<int64_t>())
    if (failed(verifyRange(error, "shares", share, 1, tile::largestShare)))
      return failure();
  return success(succeeded(verifyRange(error, "window", window, 0, kLargestRun)) &&
                 succeeded(verifyRange(error, "chunk", chunk, 0, kLargestRun)));
}

LogicalResult ScheduleAttr::verify(Error error, DictionaryAttr tiles, int64_t waves,
                                   DictionaryAttr split, int64_t stages, Overlap,
                                   int64_t joinedStages, int64_t exchangeSlots, ArrayAttr loops,
                                   GridAttr, int64_t occupancy, Accumulate) {
  auto isCount = [](Attribute count) {
    return isNumberIn(count, 1, kLargestRun) &&
           llvm::isPowerOf2_64(cast<IntegerAttr>(count).getInt());
  };
  if (!isTableOf(tiles, [](Attribute size) { return isNumberIn(size, 1, kLargestTile); }))
    return error() << "each of 'tiles' must be an i64 from 1 to " << kLargestTile;
  if (!isTableOf(split, isCount) || waves < 0 || waves > kLargestRun ||
      ((waves & (waves - 1)) && waves != kThreeGroups))
    return error() << "waves come in powers of two, or are 12 in all";
  if (loops && !llvm::all_of(loops, llvm::IsaPred<LoopAttr>))
    return error() << "each of 'loops' must be a #hkc.loop";
  return success(succeeded(verifyRange(error, "stages", stages, 0, kMostStages)) &&
                 succeeded(verifyRange(error, "joined_stages", joinedStages, 0, kMostStages)) &&
                 succeeded(verifyRange(error, "exchange_slots", exchangeSlots, 1, 2)) &&
                 succeeded(verifyRange(error, "occupancy", occupancy, 0, kMostOccupancy)));
}

LogicalResult LaunchAttr::verify(Error error, bool loops, int64_t perUnit, bool, bool,
                                 int64_t roles, bool) {
  if (perUnit && !loops)
    return error() << "a persistent kernel loops";
  if (failed(verifyRange(error, "per_unit", perUnit, 0, kLargestRun)))
    return failure();
  return verifyRange(error, "roles", roles, 1, INT32_MAX);
}
