// The tile dialect, and the questions that every pass asks of its types.

#ifndef HKC_DIALECT_TILE_TILE_H
#define HKC_DIALECT_TILE_TILE_H

#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/Builders.h"
#include "mlir/IR/BuiltinTypes.h"
#include "mlir/IR/Dialect.h"
#include "mlir/IR/OpDefinition.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/IR/SymbolTable.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

#include "hkc/Dialect/Tile/TileDialect.h.inc"
#include "hkc/Dialect/Tile/TileEnums.h.inc"
#define GET_ATTRDEF_CLASSES
#include "hkc/Dialect/Tile/TileAttrs.h.inc"
#define GET_TYPEDEF_CLASSES
#include "hkc/Dialect/Tile/TileTypes.h.inc"
#define GET_OP_CLASSES
#include "hkc/Dialect/Tile/TileOps.h.inc"

namespace hkc::tile {

/// No axis has more positions than this.
constexpr int64_t maxAxisSize = 1 << 20;

/// The `tile.name` of the kernels that give tensors their starting values. They take no schedule.
constexpr llvm::StringLiteral fillName = "hkc_fill";

/// The label of hkc's canonicalisation patterns. Those of `scf` build `arith` ops, which no level
/// takes, so the pipeline's `canonicalize` enables these alone.
constexpr llvm::StringLiteral kPatternLabel = "hkc";

/// The axes of a tile, sorted by name; none for a scalar.
llvm::ArrayRef<mlir::StringAttr> axesOf(mlir::Type type);

/// Every axis of any of these types, once and sorted.
llvm::SmallVector<mlir::StringAttr> unionOfAxes(mlir::TypeRange types);

/// The element type of a tile or tensor; a scalar's own type.
mlir::Type elementOf(mlir::Type type);

/// A tile with these axes, in any order and with repeats, or the scalar if there are none.
mlir::Type valueType(llvm::ArrayRef<mlir::StringAttr> axes, mlir::Type element);

bool isComparison(MapKind kind);
/// Whether `kind` is a function of one real number that is rounded: `exp`, `sqrt` and their like.
bool isRealFunction(MapKind kind);
inline bool appendsToLog(AtomicKind kind) {
  return kind == AtomicKind::Print || kind == AtomicKind::Fail;
}

/// Whether operands of this element type can meet this function.
bool isDefinedOn(MapKind kind, mlir::Type element);
bool isDefinedOn(AtomicKind kind, mlir::Type element);

/// Whether the op is scalar arithmetic of the kind that may stand outside a grid.
bool isHostArithmetic(mlir::Operation *op);

/// Whether the op is a `tile.view`, a `tile.reshape` or a `tile.permute`.
bool isView(mlir::Operation *op);
bool isFill(mlir::Operation *kernel);

/// Builds (or folds) a `tile.map`, deriving the result's axes. `element` is needed for `convert`
/// and `bitcast` alone.
mlir::Value createMap(mlir::OpBuilder &builder, mlir::Location loc, MapKind kind,
                      mlir::ValueRange inputs, mlir::Type element = {});

/// The name that the user gave to a value, or nothing.
llvm::StringRef nameOf(mlir::Location loc);

/// A constant of an integer or float type; `i64` if none is given.
mlir::Value createInteger(mlir::OpBuilder &builder, mlir::Location loc, int64_t value,
                          mlir::Type type = {});

/// The value of an integer constant, extended as its type says.
std::optional<int64_t> constantInteger(mlir::Value value);

/// The parameters of a kernel or program.
llvm::SmallVector<ParameterAttr> parametersOf(mlir::Operation *entry);

/// A setting as a schedule spells it, before and behind the `=`: "loop k: stages" and "2".
std::string topicOf(SettingAttr setting);
std::string valueOf(SettingAttr setting);
/// The settings as directives, one to a line. Neighbours share a directive where they can.
std::string spellDirectives(llvm::ArrayRef<SettingAttr> settings);

/// Checks what the op verifiers leave out because later levels relax it: that each kernel and
/// program under `root` has the form that its description gives, and holds only ops that the
/// interpreter and the back end know. Call it on IR that did not come from the front end.
mlir::LogicalResult verifyForm(mlir::Operation *root);

/// Whether a scan only adds, which makes it primitive.
bool isRunningSum(ScanOp scan);

} // namespace hkc::tile

#endif
