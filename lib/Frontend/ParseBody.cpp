// Parses expressions and statements.

#include "Limits.h"
#include "Parser.h"

#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;

namespace hkc::frontend {
namespace {

/// As in Python: bitwise operators bind tighter than comparisons.
enum Precedence : int8_t {
  None = -1,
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
  Sign
};

Precedence precedenceOf(StringRef op) {
  return llvm::StringSwitch<Precedence>(op)
      .Case("or", Or)
      .Case("and", And)
      .Cases({"==", "!=", "<", "<=", ">", ">="}, Compare)
      .Case("|", BitOr)
      .Case("^", BitXor)
      .Case("&", BitAnd)
      .Cases({"<<", ">>"}, Shift)
      .Cases({"+", "-"}, Sum)
      .Cases({"*", "/", "%"}, Product)
      .Default(None);
}

bool isAssignment(StringRef op) {
  return op == "=" ||
         (op.ends_with("=") && precedenceOf(op) == None && precedenceOf(op.drop_back()) >= BitOr);
}

} // namespace

const Expr *Parser::finish(Expr expr, size_t firstToken) {
  const char *start = tokens[firstToken].text.begin();
  expr.text = StringRef(start, tokens[next - 1].text.end() - start);
  for (const Expr *operand : expr.operands)
    expr.height = std::max(expr.height, operand->height + 1);
  if (expr.height > limits::expressionHeight)
    return errorAt(Diag::Limit, expr.position, "this expression chains more than {0} operations",
                   limits::expressionHeight);
  return &file.expressions.emplace_back(std::move(expr));
}

const Expr *Parser::parseExpr(int minPrecedence) {
  size_t first = next;
  const Expr *left = parseUnary(minPrecedence);
  while (left && precedenceOf(peek().text) >= minPrecedence) {
    const Token &op = take();
    Precedence precedence = precedenceOf(op.text);
    const Expr *right = parseExpr(precedence + 1);
    if (!right)
      return nullptr;
    if (precedence == Compare && precedenceOf(peek().text) == Compare)
      return errorAt(Diag::ChainedComparison, peek().position, "comparisons do not chain")
          .hint("join two comparisons with 'and'");
    left = finish({Expr::Kind::Binary, op.position, {}, op.text, {left, right}}, first);
  }
  return left;
}

const Expr *Parser::parseUnary(int minPrecedence) {
  llvm::SaveAndRestore deeper(nesting, nesting + 1);
  if (!checkNesting())
    return nullptr;
  bool isNot = at("not") && minPrecedence <= Not;
  if (!isNot && !at("-") && !at("~"))
    return parsePostfix(at("bitcast"));
  size_t first = next;
  const Token &op = take();
  const Expr *operand = parseExpr(isNot ? Not : Sign);
  return operand ? finish({Expr::Kind::Unary, op.position, {}, op.text, {operand}}, first)
                 : nullptr;
}

const Expr *Parser::parsePostfix(bool allowInstance) {
  size_t first = next;
  const Expr *base = parsePrimary();
  for (; base; allowInstance = false) {
    Expr expr{Expr::Kind::Member, tokens[first].position, {}, {}, {base}};
    auto parseOperand = [&] {
      return expr.operands.emplace_back(parseArgument(expr.kind == Expr::Kind::Instance)) !=
             nullptr;
    };
    bool parsed = false;
    if (consume("(")) {
      expr.kind = Expr::Kind::Call;
      parsed = parseList(")", parseOperand);
    } else if (consume("[")) {
      expr.kind = Expr::Kind::Index;
      parsed = parseList("]", parseOperand);
    } else if (allowInstance && consume("<")) {
      expr.kind = Expr::Kind::Instance;
      parsed = parseList(">", parseOperand);
    } else if (consume(".")) {
      expr.position = peek().position;
      expr.name = parseName("'begin', 'end' or 'size'").text;
      parsed = !expr.name.empty();
    } else {
      break;
    }
    base = parsed ? finish(std::move(expr), first) : nullptr;
  }
  return base;
}

const Expr *Parser::parsePrimary() {
  if (consume("(")) {
    const Expr *inner = parseExpr();
    return inner && expect(")") ? inner : nullptr;
  }
  Expr::Kind kind = Expr::Kind::Name;
  if (peek().kind == Token::Kind::Integer)
    kind = Expr::Kind::Integer;
  else if (peek().kind == Token::Kind::Float)
    kind = Expr::Kind::Float;
  else if (peek().kind == Token::Kind::String)
    kind = Expr::Kind::String;
  else if (!atName())
    return expected("an expression");
  const Token &token = take();
  return finish({kind, token.position, {}, token.text}, next - 1);
}

/// Between `<` and `>` a comparison needs parentheses.
const Expr *Parser::parseAngleExpr() { return parseExpr(BitOr); }

const Expr *Parser::parseArgument(bool inAngles) {
  Name label;
  if (atName() && at("=", 1)) {
    label = parseName("a name");
    take();
  }
  const Expr *argument = inAngles ? parseAngleExpr() : parseExpr();
  // An expression's root is the last node to be finished.
  if (argument)
    file.expressions.back().label = label;
  return argument;
}

const Expr *Parser::parseExprs() {
  size_t first = next;
  Expr tuple{Expr::Kind::Tuple, peek().position};
  if (!parseCommas([&] { return tuple.operands.emplace_back(parseExpr()) != nullptr; }))
    return nullptr;
  return tuple.operands.size() == 1 ? tuple.operands[0] : finish(std::move(tuple), first);
}

bool Parser::parseBlock(Stmts &body) {
  return parseBraces([&] { return body.emplace_back(parseStmt()) != nullptr; });
}

const Stmt *Parser::parseStmt() {
  Stmt &stmt = file.statements.emplace_back();
  stmt.position = peek().position;
  bool parsed = false;
  if (at("if"))
    parsed = parseIf(stmt);
  else if (at("for") || at("while") || (at("grid") && atName(1)))
    parsed = parseLoop(stmt);
  else if (at("let") || at("var") || ((at("axis") || at("temp")) && atName(1)))
    parsed = parseDeclaration(stmt) && expectStatementEnd();
  else
    parsed = parseSimple(stmt) && expectStatementEnd();
  return parsed ? &stmt : nullptr;
}

bool Parser::parseDeclaration(Stmt &stmt) {
  stmt.kind = llvm::StringSwitch<Stmt::Kind>(take().text)
                  .Case("let", Stmt::Kind::Let)
                  .Case("var", Stmt::Kind::Var)
                  .Case("axis", Stmt::Kind::Axis)
                  .Default(Stmt::Kind::Temp);
  auto parseOneName = [&] { return bool(stmt.names.emplace_back(parseName("a name"))); };
  if (stmt.kind == Stmt::Kind::Let || stmt.kind == Stmt::Kind::Var)
    stmt.value = parseCommas(parseOneName) && expect("=") ? parseExprs() : nullptr;
  else if (stmt.kind == Stmt::Kind::Axis)
    stmt.value = parseOneName() && expect("=") ? parseExpr() : nullptr;
  else if (parseOneName() && expect(":")) {
    stmt.isSymmetric = atName(1) && consume("symmetric");
    stmt.value = parsePostfix(false);
  }
  if (stmt.value && stmt.kind == Stmt::Kind::Temp && stmt.value->kind != Expr::Kind::Index)
    return expected("a shape in '[]'");
  if (stmt.value && stmt.kind == Stmt::Kind::Temp && consume("=")) {
    stmt.start = parseExpr();
    return stmt.start != nullptr;
  }
  return stmt.value != nullptr;
}

bool Parser::parseLoop(Stmt &stmt) {
  if (consume("while")) {
    stmt.kind = Stmt::Kind::While;
    stmt.value = parseExpr();
    return stmt.value && parseBlock(stmt.body);
  }
  stmt.kind = take().text == "grid" ? Stmt::Kind::Grid : Stmt::Kind::For;
  auto parseIteration = [&] {
    Iteration &iteration = stmt.iterations.emplace_back();
    iteration.name = parseName("the name of an index");
    iteration.range = iteration.name && expect("in") ? parseExpr() : nullptr;
    return iteration.range != nullptr;
  };
  bool parsed = stmt.kind == Stmt::Kind::Grid ? parseCommas(parseIteration) : parseIteration();
  return parsed && parseBlock(stmt.body);
}

bool Parser::parseIf(Stmt &stmt) {
  take();
  stmt.kind = Stmt::Kind::If;
  stmt.value = parseExpr();
  if (!stmt.value || !parseBlock(stmt.body))
    return false;
  skipLineEnds();
  if (!consume("else"))
    return true;
  if (!at("if"))
    return parseBlock(stmt.otherwise);
  llvm::SaveAndRestore deeper(nesting, nesting + 1);
  return stmt.otherwise.emplace_back(parseStmt()) != nullptr;
}

bool Parser::parseSimple(Stmt &stmt) {
  if (at("break") || at("continue")) {
    stmt.kind = take().text == "break" ? Stmt::Kind::Break : Stmt::Kind::Continue;
    return true;
  }
  if (consume("return")) {
    stmt.kind = Stmt::Kind::Return;
    if (atStatementEnd())
      return true;
    stmt.value = parseExprs();
  } else if (at("require") && !isAssignment(peek(1).text) && !at("[", 1)) {
    take();
    stmt.kind = Stmt::Kind::Require;
    stmt.value = parseExpr();
  } else if (atName() && at("<", 1)) {
    // No statement starts with a comparison, so this calls a kernel with compile-time integers.
    stmt.value = parsePostfix(true);
  } else {
    stmt.value = parseExprs();
    if (stmt.value && isAssignment(peek().text)) {
      stmt.kind = Stmt::Kind::Assign;
      stmt.op = {peek().text.drop_back(), peek().position};
      take();
      stmt.target = stmt.value;
      stmt.value = parseExprs();
    }
  }
  return stmt.value != nullptr;
}

} // namespace hkc::frontend
