// The syntax tree. Nodes refer to the source buffer, and belong to their `File`.

#ifndef HKC_FRONTEND_SYNTAX_H
#define HKC_FRONTEND_SYNTAX_H

#include "Diagnostics.h"

#include "hkc/Dialect/Tile/Tile.h"

#include "llvm/ADT/StringMap.h"

#include <deque>
#include <vector>

namespace hkc::frontend {

struct Name {
  llvm::StringRef text;
  Position position;

  explicit operator bool() const { return !text.empty(); }
};

struct Expr {
  enum class Kind : uint8_t {
    Integer,
    Float,
    String,
    Name,
    Unary,    ///< `name` is the operator.
    Binary,   ///< `name` is the operator.
    Call,     ///< `a(b, c)`, with operands a, b, c.
    Index,    ///< `a[b, c]`
    Instance, ///< `a<b, c>`
    Member,   ///< `a.name`
    Tuple,    ///< `a, b`, which only a statement can hold.
  };
  Kind kind = Kind::Name;
  /// Where errors point: the operator if there is one, else the start.
  Position position;
  /// All of it, as written.
  llvm::StringRef text;
  llvm::StringRef name;
  std::vector<const Expr *> operands;
  /// The `d` of `x[d = ...]` or `f(d = ...)`.
  Name label;
  size_t height = 1;

  llvm::ArrayRef<const Expr *> arguments() const { return llvm::ArrayRef(operands).drop_front(); }
};

struct Stmt;
using Stmts = std::vector<const Stmt *>;

/// `name in range`
struct Iteration {
  Name name;
  const Expr *range = nullptr;
};

struct Stmt {
  enum class Kind : uint8_t {
    Let,
    Var,
    Axis,
    Temp,
    Assign,
    Grid,
    For,
    While,
    If,
    Break,
    Continue,
    Return,
    Require,
    Evaluate,
  };
  Kind kind = Kind::Evaluate;
  Position position;
  /// What a declaration declares.
  std::vector<Name> names;
  /// For `Assign`: the left side, and the operator without its `=`.
  const Expr *target = nullptr;
  Name op;
  /// The right side, the condition, what is returned, or a `temp`'s type and shape.
  const Expr *value = nullptr;
  std::vector<Iteration> iterations;
  Stmts body, otherwise;
  /// For `Temp`.
  bool isSymmetric = false;
  const Expr *start = nullptr;
};

struct Parameter {
  Name name;
  /// A parameter of a `fn` is `In` or `Inout`, and has no type. A generic is a `Size`.
  tile::Role role = tile::Role::In;
  const Expr *type = nullptr;
  std::vector<const Expr *> shape;
  const Expr *defaultValue = nullptr;
  bool isSymmetric = false;
  /// The value that each element of an `out` tensor starts with.
  const Expr *start = nullptr;

  bool isTensor() const { return role != tile::Role::Scalar && role != tile::Role::Size; }
  bool isWritten() const { return role == tile::Role::Out || role == tile::Role::Inout; }
};

struct File;

struct Definition {
  enum class Kind : uint8_t { Kernel, Program, Function, Extern, Constant };
  Kind kind = Kind::Kernel;
  Name name;
  const File *file = nullptr;
  std::vector<Parameter> generics, parameters;
  /// The `[i, j]` of a `fn`.
  std::vector<Name> axes;
  Stmts body;
  /// A constant's value, or an `extern fn`'s `ref`.
  const Expr *value = nullptr;
  /// For an `extern fn`.
  const Expr *resultType = nullptr, *hip = nullptr, *cuda = nullptr;

  bool isEntry() const { return kind == Kind::Kernel || kind == Kind::Program; }
};

struct Schedule {
  /// Empty for directives that stand outside any block.
  Name entry;
  /// Those after `on`; or one that is empty, for every target.
  llvm::SmallVector<llvm::StringRef, 1> targets;
  /// What follows `when`, if anything.
  const Expr *condition = nullptr;
  std::vector<tile::SettingAttr> settings;
  /// What `entry` names, once imports are loaded.
  const Definition *definition = nullptr;
};

struct Import {
  std::string path;
  Position position;
  const File *file = nullptr;
};

struct File {
  mlir::StringAttr path;
  bool isStandard = false;
  /// Whether it is `std/math.tile` or one of its imports, whose names every file has.
  bool isImplicit = false;
  std::vector<Import> imports;
  /// This file and all that it can see, nearest first, each with how many imports lead to it.
  /// The implicit files are among them only for each other.
  llvm::SmallVector<std::pair<const File *, unsigned>> visible;
  std::deque<Definition> definitions;
  llvm::StringMap<const Definition *> byName;
  std::vector<Schedule> schedules;
  std::deque<Expr> expressions;
  std::deque<Stmt> statements;
};

} // namespace hkc::frontend

#endif
