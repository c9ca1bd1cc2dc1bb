// What an expression evaluates to while IR is generated, and the rules that give numbers a type.

#ifndef HKC_FRONTEND_ITEM_H
#define HKC_FRONTEND_ITEM_H

#include "Syntax.h"

#include "hkc/Dialect/Tile/Numbers.h"

namespace hkc::frontend {

using tile::Bits;
using tile::Format;

/// A number that has not met a type yet. `where(c, 1, 0)` is one too: a choice between literals.
struct Literal {
  /// `I64`, `U64` if it is too large for that, or `F64`. A choice has the widest of its leaves.
  Format format = Format::I64;
  Bits bits = 0;
  mlir::Value condition;
  std::shared_ptr<const Literal> whenTrue, whenFalse;
  unsigned leaves = 1;

  bool isChoice() const { return bool(condition); }
  /// Whether converting each leaf to `to` loses nothing.
  bool isExactIn(Format to) const;
  std::string spelling() const;
};

struct Axis {
  Name name;
  mlir::StringAttr id;
  /// 0 if the schedule chooses it.
  int64_t size = 0;
  /// Its place among the kernel's axes.
  size_t ordinal = 0;
  mlir::Value begin, limit, coordinates;
};

struct Tensor {
  Name name;
  tile::Role role = tile::Role::In;
  llvm::SmallVector<mlir::Value> shape;
  /// Whether anything before this point of the source writes it.
  bool isWritten = false;
  /// For a view: the parameter or temp that it is part of, which answers for it.
  Tensor *whole = nullptr;
};

/// Most items exist only at compile time, which is how a `fn` takes types, axes and other
/// functions.
struct Item {
  enum class Kind : uint8_t {
    Failure, ///< An error was reported.
    Nothing, ///< What a `fn` without a result gives.
    Value,   ///< `value`, a scalar or a tile.
    Literal,
    Axis,     ///< `axis`, whose coordinates are `value`.
    Tensor,   ///< `tensor`, which is `value` in the IR.
    Variable, ///< `slot`. Reading the name gives a `Value`.
    Type,     ///< `format`
    Function, ///< `definition`, or else the built-in `text`.
    String,   ///< `text`, with its quotes.
    Tuple,    ///< `elements`
    Pending,  ///< A grid index, while the grid's ranges are evaluated.
  };
  Kind kind = Kind::Failure;
  /// The expression that it came from.
  Position position;
  mlir::Value value;
  /// The same number, computed more widely, where that may differ. An integer's or a bool's is what
  /// it means in an index. An `f32` has one if it is made of integers and literals alone, for when
  /// it meets an `f64`.
  mlir::Value wide;
  Literal literal;
  const Axis *axis = nullptr;
  Tensor *tensor = nullptr;
  unsigned slot = 0;
  Format format = Format::Bool;
  const Definition *definition = nullptr;
  llvm::StringRef text;
  std::vector<Item> elements;

  /// A failure if `value` is null.
  static Item of(mlir::Value value, Position position = {});
  static Item ofLiteral(Format format, Bits bits, Position position = {});
  static Item ofType(Format format);
  /// Nothing, the one element, or a tuple.
  static Item ofMany(std::vector<Item> elements);

  explicit operator bool() const { return kind != Kind::Failure; }
  bool isLiteral() const { return kind == Kind::Literal; }
  bool isNumber() const { return kind == Kind::Value || kind == Kind::Axis || isLiteral(); }
  /// The inverse of `ofMany`.
  std::vector<Item> unpack() const;
};

/// The type that a number has if it meets no other.
Format defaultFormat(const Item &number);

/// A number as an index takes it.
Item asIndex(Item number);

/// Whether no float type that the user chose has gone into a number.
bool isUntypedReal(const Item &number);

/// The type in which these numbers meet. Equal types stay as they are, however narrow.
Format commonFormat(llvm::ArrayRef<Item> numbers);

/// The type of a choice among these numbers. A narrow float stays narrow if the literals are exact
/// in it, so that a masked operand still suits the matrix units.
Format choiceFormat(llvm::ArrayRef<Item> numbers);

/// The type that arithmetic on `format` gives.
Format arithmeticFormat(Format format);

/// The type that a sum over `format` gives.
Format sumFormat(Format format);

/// The narrowest type that holds all of `format` and has arithmetic in the tile dialect.
Format computeFormat(Format format);

/// Whether `from` converts to `to` without a cast.
bool convertsImplicitly(Format from, Format to);

} // namespace hkc::frontend

#endif
