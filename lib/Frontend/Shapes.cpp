// Finds the sizes in an entry's shapes, and solves for them and for its compile-time integers.
//
// A dimension determines a name if that is its only unknown, occurs once, and is reached through
// `+`, `-` and `*` alone. Names that stand alone are solved first.

#include "Generator.h"

using namespace mlir;

namespace hkc::frontend {

using tile::MapKind;

/// Each name that `expr` uses as a value.
static void collectNames(const Expr &expr, SmallVectorImpl<Name> &names) {
  if (expr.kind == Expr::Kind::Name)
    names.push_back({expr.name, expr.position});
  for (const Expr *operand :
       ArrayRef(expr.operands).drop_front(expr.kind == Expr::Kind::Call ? 1 : 0))
    collectNames(*operand, names);
}

static SmallVector<Name> namesIn(const Expr &expr) {
  SmallVector<Name> names;
  collectNames(expr, names);
  return names;
}

static bool mentions(const Expr &expr, StringRef name) {
  return llvm::any_of(namesIn(expr), [&](Name other) { return other.text == name; });
}

std::vector<Name> sizesOf(const Definition &entry) {
  llvm::StringSet<> known;
  for (const Parameter &parameter : llvm::concat<const Parameter>(entry.generics, entry.parameters))
    known.insert(parameter.name.text);
  std::vector<Name> sizes;
  for (const Parameter &parameter : entry.parameters) {
    for (const Expr *dimension : parameter.shape) {
      for (Name name : namesIn(*dimension)) {
        if (!known.insert(name.text).second)
          continue;
        auto global = Library::lookup(*entry.file, name.text);
        if (global.empty() || global[0]->kind != Definition::Kind::Constant)
          sizes.push_back(name);
      }
    }
  }
  return sizes;
}

/// With `guess`, `x / c` is inverted too, by assuming that the division was exact.
static bool isInvertible(const Expr &expr, StringRef name, bool guess) {
  if (expr.kind == Expr::Kind::Name)
    return true;
  if (expr.kind != Expr::Kind::Binary)
    return false;
  bool isOnLeft = mentions(*expr.operands[0], name);
  return (expr.name == "+" || expr.name == "-" || expr.name == "*" ||
          (guess && isOnLeft && expr.name == "/")) &&
         isInvertible(*expr.operands[isOnLeft ? 0 : 1], name, guess);
}

/// The first dimension that determines one of `unknown`, and that name.
static std::optional<std::pair<size_t, Name>>
findSolvable(ArrayRef<const Expr *> dimensions, const llvm::StringSet<> &unknown, bool guess) {
  for (int round = 0; round < (guess ? 3 : 2); ++round) {
    for (auto [index, dimension] : llvm::enumerate(dimensions)) {
      if (round == 0 && dimension->kind != Expr::Kind::Name)
        continue;
      SmallVector<Name> names = namesIn(*dimension);
      llvm::erase_if(names, [&](Name name) { return !unknown.contains(name.text); });
      if (names.size() == 1 && isInvertible(*dimension, names[0].text, round == 2))
        return std::pair(index, names[0]);
    }
  }
  return std::nullopt;
}

/// What `findSolvable` costs, in the generator's steps.
static size_t costOfSearch(ArrayRef<const Expr *> dimensions) {
  size_t characters = 0;
  for (const Expr *dimension : dimensions)
    characters += dimension->text.size();
  return characters / 64;
}

bool Generator::checkSolvable(const Definition &definition, ArrayRef<Name> sizes) {
  SmallVector<const Expr *> dimensions;
  for (const Parameter &parameter : definition.parameters)
    llvm::append_range(dimensions, parameter.shape);
  llvm::StringSet<> unknown;
  for (Name size : sizes)
    unknown.insert(size.text);
  while (auto found = findSolvable(dimensions, unknown, false)) {
    unknown.erase(found->second.text);
    if (!step(found->second.position, costOfSearch(dimensions)))
      return false;
  }
  for (Name size : sizes)
    if (unknown.contains(size.text) || size.text == "_")
      return error(Diag::UnsolvableSize, size.position, "no shape determines the size '{0}'",
                   size.text)
          .hint("let it stand alone in some dimension, or give it with -D {0}=...", size.text);
  return true;
}

bool Generator::solveFor(const Expr &expr, Name name, Value extent) {
  if (expr.kind == Expr::Kind::Name)
    return declare(name, Item::of(extent));
  bool isOnLeft = mentions(*expr.operands[0], name.text);
  Value other = evaluateBound(*expr.operands[isOnLeft ? 1 : 0], "a dimension");
  if (!other)
    return false;
  if (expr.name == "-" && !isOnLeft)
    extent = map(expr.position, MapKind::Sub, {other, extent});
  else
    extent = map(expr.position,
                 llvm::StringSwitch<MapKind>(expr.name)
                     .Case("+", MapKind::Sub)
                     .Case("-", MapKind::Add)
                     .Case("*", MapKind::Div)
                     .Default(MapKind::Mul),
                 {extent, other});
  return solveFor(*expr.operands[isOnLeft ? 0 : 1], name, extent);
}

bool Generator::solveShapes(const Definition &definition, ArrayRef<Equation> equations) {
  // Constant extents come first, as only they can give a compile-time integer.
  SmallVector<Equation> sorted;
  for (bool isConstant : {true, false})
    for (const Equation &equation : equations)
      if (tile::constantInteger(equation.extent).has_value() == isConstant)
        sorted.push_back(equation);
  auto dimensions = llvm::map_to_vector(sorted, [](const Equation &e) { return e.expr; });
  llvm::StringSet<> unknown;
  for (Name size : sizesOf(definition))
    unknown.insert(size.text);
  for (const Parameter &other :
       llvm::concat<const Parameter>(definition.generics, definition.parameters))
    unknown.insert(other.name.text);
  for (StringRef known : frame().scopes.back().keys())
    unknown.erase(known);
  while (auto found = findSolvable(dimensions, unknown, true)) {
    auto [index, name] = *found;
    unknown.erase(name.text);
    if (!step(name.position, costOfSearch(dimensions)) ||
        !solveFor(*sorted[index].expr, name, sorted[index].extent))
      return false;
  }
  return true;
}

bool Generator::solveWithDefaults(const Definition &definition, ArrayRef<Equation> equations,
                                  Defines &generics) {
  if (!solveShapes(definition, equations))
    return false;
  for (const Parameter &generic : definition.generics) {
    std::string name = generic.name.text.str();
    const Item *solved = findLocal(name);
    std::optional<int64_t> value = solved ? tile::constantInteger(solved->value) : std::nullopt;
    if (solved && !value && sizesToPin)
      sizesToPin->merge(sizesBehind(solved->value));
    auto given = options.defines.find(name);
    if (!value && given != options.defines.end())
      value = given->second;
    if (!value && generic.defaultValue) {
      // A default may use the integers before it, which may be missing.
      if (llvm::any_of(definition.generics, [&](const Parameter &other) {
            return !generics.contains(other.name.text.str()) &&
                   mentions(*generic.defaultValue, other.name.text);
          }))
        continue;
      value = evaluateConstant(*generic.defaultValue, "a default");
      if (!value)
        return false;
    }
    if (!value)
      continue;
    if (given != options.defines.end() && given->second == *value)
      usedDefines.insert(name);
    generics[name] = *value;
    frame().scopes.back()[name] = Item::of(constant(*value), generic.name.position);
    if (!solved && !solveShapes(definition, equations))
      return false;
  }
  return true;
}

std::optional<Defines>
Generator::inferDefines(const Definition &definition,
                        const std::map<std::string, std::vector<int64_t>> &shapes) {
  top = {newBlock()};
  builder.setInsertionPointToEnd(top.block);
  Defines defines = options.defines;
  Defines sizes;
  auto solve = [&] {
    std::vector<Equation> equations;
    for (const Parameter &parameter : definition.parameters) {
      auto shape = shapes.find(parameter.name.text.str());
      if (shape != shapes.end() && shape->second.size() == parameter.shape.size())
        for (auto [expr, extent] : llvm::zip(parameter.shape, shape->second))
          equations.push_back({expr, constant(extent)});
    }
    for (const auto &[name, value] : options.defines)
      frame().scopes.back()[name] = Item::of(constant(value), definition.name.position);
    if (!solveWithDefaults(definition, equations, defines))
      return false;
    for (Name size : sizesOf(definition))
      if (const Item *solved = findLocal(size.text))
        sizes[size.text.str()] = tile::constantInteger(solved->value).value_or(0);
    return true;
  };
  if (!inFrame(definition, {}, solve))
    return std::nullopt;

  // Try the program, to learn which of its sizes its kernels take as compile-time integers.
  if (definition.kind == Definition::Kind::Program) {
    sizesToPin.emplace();
    instances.push_back({&definition, defines, uniqueSymbol(definition.name.text), nullptr, true});
    if (!generateEntry(instances.front()))
      return std::nullopt;
    for (StringRef name : *sizesToPin)
      if (auto size = sizes.find(name.str()); size != sizes.end())
        defines.insert(*size);
  }
  return defines;
}

} // namespace hkc::frontend
