// Spells the values of one entry or function as source.

#ifndef HKC_FRONTEND_SPELLING_H
#define HKC_FRONTEND_SPELLING_H

#include "hkc/Dialect/Tile/Tile.h"

#include "llvm/ADT/StringSet.h"

namespace hkc::frontend {

class Speller {
public:
  /// `globals` are the file's names, which no value may hide.
  explicit Speller(const llvm::StringSet<> &globals) : globals(globals) {}

  /// An expression. A constant comes with its type, unless it is to be `bare`.
  std::string operator()(mlir::Value value, bool bare = false);
  std::string list(mlir::ValueRange values, bool bare = false);
  /// The expression of an op's results, even if they have names.
  std::string definitionOf(mlir::Operation *op) { return spell(op).text; }
  std::string accessOf(mlir::Value tensor, mlir::ValueRange indices);
  std::string zeroOf(mlir::Type type);

  /// Names a value, until `close`.
  std::string declare(mlir::Value value, llvm::StringRef wanted);
  std::string declareAxis(tile::AxisOp axis, llvm::StringRef wanted);
  /// Lets some text, a name or a member, stand for a value.
  void bind(mlir::Value value, std::string text) { names[value] = std::move(text); }
  void reserve(llvm::StringRef name) { visible.emplace_back(name); }
  size_t open() const { return visible.size(); }
  void close(size_t scope) { visible.resize(scope); }

  /// The function that each scan applies, unless it adds.
  llvm::DenseMap<mlir::Operation *, std::string> operators;

private:
  /// From the loosest to the tightest.
  enum Level : uint8_t {
    Or,
    And,
    Not,
    Compare,
    BitOr,
    BitXor,
    BitAnd,
    Shift,
    Sum,
    Product,
    Sign,
    Atom
  };
  struct Term {
    std::string text;
    Level level = Atom;
  };

  Term term(mlir::Value value, bool bare);
  std::string operand(mlir::Value value, Level least, bool bare = false);
  Term spell(mlir::Operation *op);
  Term spellMap(tile::MapOp map);
  Term spellDot(tile::DotOp dot);
  std::string spellAtomic(tile::AtomicOp atomic);
  std::string axesOf(llvm::ArrayRef<mlir::Attribute> ids);
  std::string fill(mlir::Type type, const std::string &text);

  const llvm::StringSet<> &globals;
  llvm::DenseMap<mlir::Value, std::string> names;
  llvm::DenseMap<mlir::Attribute, std::string> axisNames;
  std::vector<std::string> visible;
};

std::string typeName(mlir::Type type);
std::string quoted(llvm::StringRef text);
/// As a literal.
std::string spellConstant(mlir::TypedAttr constant);

} // namespace hkc::frontend

#endif
