// Parses definitions and schedules.

#include "Parser.h"
#include "Limits.h"

#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;

namespace hkc::frontend {

bool Parser::atName(size_t ahead) const {
  return peek(ahead).kind == Token::Kind::Word && !isReserved(peek(ahead).text);
}

bool Parser::atStatementEnd() const {
  return at("\n") || at(";") || at("}") || peek().kind == Token::Kind::End;
}

bool Parser::consume(StringRef text) {
  if (!at(text))
    return false;
  take();
  return true;
}

void Parser::skipLineEnds() {
  while (at("\n"))
    take();
}

void Parser::skipEmptyStatements() {
  while (at("\n") || at(";"))
    take();
}

Error Parser::expected(const Twine &what) {
  std::string found = "'" + peek().text.str() + "'";
  if (peek().kind == Token::Kind::LineEnd)
    found = "the end of the line";
  else if (peek().kind == Token::Kind::End)
    found = "the end of the file";
  else if (peek().kind == Token::Kind::String)
    found = "a string";
  return errorAt(Diag::Syntax, peek().position, "expected {0}, found {1}", what.str(), found);
}

bool Parser::expect(StringRef text) {
  if (consume(text))
    return true;
  return expected("'" + text + "'");
}

bool Parser::expectStatementEnd() {
  if (atStatementEnd())
    return true;
  return expected("the end of the statement");
}

Name Parser::parseName(StringRef what) {
  if (!atName())
    return expected(what);
  const Token &token = take();
  return {token.text, token.position};
}

bool Parser::checkNesting() {
  if (nesting <= limits::nesting)
    return true;
  return errorAt(Diag::Limit, peek().position, "this is nested more than {0} deep",
                 limits::nesting);
}

static bool checkLength(size_t count, Position position) {
  if (count < limits::listLength)
    return true;
  return errorAt(Diag::Limit, position, "a list may have at most {0} items", limits::listLength);
}

bool Parser::parseList(StringRef close, function_ref<bool()> parseItem) {
  const Token &open = tokens[next - 1];
  skipLineEnds();
  for (size_t count = 0; !consume(close); ++count) {
    if (!checkLength(count, peek().position) || !parseItem())
      return false;
    skipLineEnds();
    if (!consume(",") && !at(close)) {
      Error error = expected("',' or '" + close + "'");
      if (open.position.line != peek().position.line)
        error.note(open.position, "to match this '{0}'", open.text);
      return false;
    }
    skipLineEnds();
  }
  return true;
}

bool Parser::parseCommas(function_ref<bool()> parseItem) {
  for (size_t count = 0;; ++count) {
    if (!checkLength(count, peek().position) || !parseItem())
      return false;
    if (!consume(","))
      return true;
    skipLineEnds();
  }
}

bool Parser::parseBraces(function_ref<bool()> parseItem) {
  skipLineEnds();
  Position open = peek().position;
  llvm::SaveAndRestore deeper(nesting, nesting + 1);
  if (!checkNesting() || !expect("{"))
    return false;
  for (skipEmptyStatements(); !consume("}"); skipEmptyStatements()) {
    if (peek().kind == Token::Kind::End)
      return expected("'}'").note(open, "to match this '{{'");
    if (!parseItem())
      return false;
  }
  return true;
}

bool Parser::parseFile() {
  if (tokens.empty())
    return false;
  for (skipEmptyStatements(); peek().kind != Token::Kind::End; skipEmptyStatements())
    if (!parseTopLevel())
      return false;
  return true;
}

bool Parser::parseTopLevel() {
  if (at("schedule"))
    return parseSchedule();
  if (consume("import")) {
    if (peek().kind != Token::Kind::String)
      return expected("a path in quotes");
    const Token &path = take();
    file.imports.push_back({stringOf(path.text), path.position});
    return expectStatementEnd();
  }

  using Kind = Definition::Kind;
  auto kind = llvm::StringSwitch<std::optional<Kind>>(peek().text)
                  .Case("kernel", Kind::Kernel)
                  .Case("program", Kind::Program)
                  .Case("fn", Kind::Function)
                  .Case("extern", Kind::Extern)
                  .Case("let", Kind::Constant)
                  .Default(std::nullopt);
  if (!kind)
    return expected("'kernel', 'program', 'fn', 'extern', 'let', 'schedule' or 'import'");
  take();
  if (kind == Kind::Extern && !expect("fn"))
    return false;
  Name name = parseName("a name");
  if (!name)
    return false;
  Definition &definition = file.definitions.emplace_back(Definition{*kind, name, &file});
  auto [known, isNew] = file.byName.try_emplace(name.text, &definition);
  if (!isNew)
    return errorAt(Diag::Redefinition, name.position, "'{0}' is already defined", name.text)
        .note(known->second->name.position, "the earlier definition");

  if (kind == Kind::Constant) {
    definition.value = expect("=") ? parseExpr() : nullptr;
    return definition.value && expectStatementEnd();
  }
  if (!parseSignature(definition))
    return false;
  return kind == Kind::Extern ? parseExternBody(definition) : parseBlock(definition.body);
}

bool Parser::parseSignature(Definition &definition) {
  auto parseGeneric = [&] {
    Parameter &generic = definition.generics.emplace_back();
    generic.role = tile::Role::Size;
    generic.name = parseName("the name of a compile-time integer");
    if (!generic.name || !consume("="))
      return bool(generic.name);
    generic.defaultValue = parseAngleExpr();
    return generic.defaultValue != nullptr;
  };
  auto parseAxis = [&] { return bool(definition.axes.emplace_back(parseName("an axis name"))); };
  if (definition.isEntry() && consume("<") && !parseList(">", parseGeneric))
    return false;
  if (definition.kind == Definition::Kind::Function && consume("[") && !parseList("]", parseAxis))
    return false;
  skipLineEnds();
  return expect("(") && parseList(")", [&] { return parseParameter(definition); });
}

bool Parser::parseParameter(Definition &definition) {
  Parameter &parameter = definition.parameters.emplace_back();
  bool isFunction = definition.kind == Definition::Kind::Function;
  if (atName(1) && consume("inout"))
    parameter.role = tile::Role::Inout;
  else if (atName(1) && !isFunction && consume("out"))
    parameter.role = tile::Role::Out;
  parameter.name = parseName("a parameter's name");
  if (!parameter.name)
    return false;

  if (!isFunction) {
    if (!expect(":"))
      return false;
    parameter.isSymmetric = atName(1) && consume("symmetric");
    parameter.type = parsePostfix(false);
    if (!parameter.type)
      return false;
    if (parameter.type->kind == Expr::Kind::Index && definition.isEntry()) {
      parameter.shape = parameter.type->arguments().vec();
      parameter.type = parameter.type->operands[0];
      if (!at("="))
        return true;
      if (parameter.role != tile::Role::Out)
        return errorAt(Diag::Syntax, peek().position,
                       "only an 'out' tensor or a 'temp' has a starting value");
      take();
      parameter.start = parseExpr();
      return parameter.start != nullptr;
    }
    if (parameter.isWritten() || parameter.isSymmetric)
      return errorAt(Diag::Syntax, parameter.name.position, "a scalar cannot be {0}",
                     parameter.isSymmetric ? "'symmetric'" : "'out' or 'inout'")
          .hint("a tensor has a shape, as in '{0}: {1}[1]'", parameter.name.text,
                parameter.type->text);
    parameter.role = tile::Role::Scalar;
  }
  if (parameter.isWritten() || definition.kind == Definition::Kind::Extern || !consume("="))
    return true;
  parameter.defaultValue = parseExpr();
  return parameter.defaultValue != nullptr;
}

bool Parser::parseExternBody(Definition &definition) {
  definition.resultType = expect("->") ? parsePostfix(false) : nullptr;
  auto parsePart = [&]() -> bool {
    bool isHip = at("hip") || at("source");
    bool isCuda = at("cuda") || at("source");
    if (!isHip && !isCuda && !at("ref"))
      return expected("'hip', 'cuda', 'source' or 'ref'");
    const Token &word = take();
    if (word.text != "ref" && peek().kind != Token::Kind::String)
      return expected("source in quotes");
    const Expr *part = word.text == "ref" ? parseExpr() : parsePrimary();
    if (!part)
      return false;
    for (auto [isGiven, place] : {std::pair(isHip, &definition.hip),
                                  {isCuda, &definition.cuda},
                                  {word.text == "ref", &definition.value}}) {
      if (isGiven && *place)
        return errorAt(Diag::Redefinition, word.position, "'{0}' repeats an earlier part",
                       word.text);
      *place = isGiven ? part : *place;
    }
    return expectStatementEnd();
  };
  return definition.resultType && parseBraces(parsePart);
}

bool Parser::parseScheduleText() {
  if (tokens.empty())
    return false;
  for (skipEmptyStatements(); peek().kind != Token::Kind::End; skipEmptyStatements())
    if (!(at("schedule") ? parseSchedule()
                         : parseDirective(file.schedules.emplace_back(Schedule{.targets = {""}}))))
      return false;
  return true;
}

bool Parser::parseSchedule() {
  take();
  Schedule &schedule = file.schedules.emplace_back();
  schedule.entry = parseName("the name of a kernel or program");
  if (!schedule.entry)
    return false;
  SmallVectorImpl<StringRef> &targets = schedule.targets;
  if (!consume("on"))
    targets.push_back("");
  else if (!parseCommas([&] { return !targets.emplace_back(parseName("a target").text).empty(); }))
    return false;
  if (consume("when")) {
    schedule.condition = parseExpr();
    if (!schedule.condition)
      return false;
  }
  if (file.schedules.size() > limits::settings)
    return errorAt(Diag::Limit, schedule.entry.position, "a file may have at most {0} schedules",
                   limits::settings);
  return parseBraces([&] { return parseDirective(schedule); });
}

bool Parser::parseDirective(Schedule &schedule) {
  Name directive = parseName("a directive, such as 'tile m = 128'");
  if (!directive)
    return false;
  StringRef subject;
  if (atName() && at(":", 1))
    subject = take().text;
  bool hasKeys = consume(":") || !at("=");

  auto parseSetting = [&]() -> bool {
    Name key = hasKeys ? parseName("'name = value'") : Name{"", directive.position};
    if ((hasKeys && !key) || !expect("="))
      return false;
    Attribute value = parseSettingValue();
    NamedAttrList options;
    if (!value || (isa<StringAttr>(value) && consume("(") && !parseOptions(options)))
      return false;
    MLIRContext *context = value.getContext();
    for (StringRef target : schedule.targets)
      schedule.settings.push_back(
          tile::SettingAttr::get(context, target, directive.text, subject, key.text, value,
                                 options.getDictionary(context), key.position.location()));
    settings += schedule.targets.size();
    if (settings > limits::settings)
      return errorAt(Diag::Limit, key.position, "a file's schedules may have at most {0} settings",
                     limits::settings);
    return true;
  };
  return (hasKeys ? parseCommas(parseSetting) : parseSetting()) && expectStatementEnd();
}

Attribute Parser::parseSettingValue() {
  Builder builder(file.path.getContext());
  if (atName())
    return builder.getStringAttr(take().text);
  bool isNegative = consume("-");
  auto value = peek().kind == Token::Kind::Integer ? integerOf(peek().text) : std::nullopt;
  if (!value || *value > uint64_t(INT64_MAX))
    return expected("an integer or a word");
  take();
  return builder.getI64IntegerAttr(isNegative ? -int64_t(*value) : int64_t(*value));
}

bool Parser::parseOptions(NamedAttrList &options) {
  return parseList(")", [&]() -> bool {
    Name key = parseName("an option");
    if (!key)
      return false;
    if (options.get(key.text))
      return errorAt(Diag::Redefinition, key.position, "'{0}' is given twice", key.text);
    Attribute value = consume("=") ? parseSettingValue() : UnitAttr::get(file.path.getContext());
    if (value)
      options.append(key.text, value);
    return bool(value);
  });
}

} // namespace hkc::frontend
