// Finds a file's declarations in its tokens, and then their types by checking it.

#include "hkc/Frontend/Editing.h"

#include "hkc/Support/Stack.h"

#include "Generator.h"
#include "Limits.h"
#include "Parser.h"

#include "llvm/ADT/StringExtras.h"

using namespace mlir;
using namespace hkc::frontend;

namespace hkc {
namespace {

using Kind = Declaration::Kind;

/// Holds back the context's diagnostics while it lives.
struct HeldDiagnostics : ScopedDiagnosticHandler {
  explicit HeldDiagnostics(MLIRContext &context) : ScopedDiagnosticHandler(&context) {
    setHandler([this](Diagnostic &diagnostic) { held.push_back(std::move(diagnostic)); });
  }
  std::vector<Diagnostic> held;
};

/// Reads declarations from tokens that need not parse.
class Outliner {
public:
  Outliner(StringRef text, StringAttr file) : text(text) {
    HeldDiagnostics ignored(*file.getContext());
    tokens = tokenize(text, file, /*skipsErrors=*/true);
    llvm::erase_if(tokens, [](const Token &token) { return token.kind == Token::Kind::LineEnd; });
    for (size_t i = 0; i + 1 < tokens.size();)
      i = readTopLevel(i);
  }

  std::vector<Declaration> declarations;
  std::vector<SourceIndex::Schedule> schedules;
  std::vector<Token> imports;
  /// The declarations of names in shapes, which are sizes unless a top-level `let` has them.
  std::vector<size_t> impliedSizes;

private:
  const Token &at(size_t i) const { return tokens[std::min(i, tokens.size() - 1)]; }
  size_t offsetOf(size_t i) const { return at(i).text.begin() - text.begin(); }
  bool isName(size_t i) const { return at(i).kind == Token::Kind::Word && !isReserved(at(i).text); }
  bool isAny(size_t i, ArrayRef<StringRef> texts) const {
    return llvm::is_contained(texts, at(i).text);
  }
  bool startsStatement(size_t i) const {
    return i == 0 || isAny(i - 1, {"{", "}", ";"}) || at(i - 1).position.line < at(i).position.line;
  }
  /// Whatever is still open ends here.
  bool startsDefinition(size_t i) const {
    return at(i).kind == Token::Kind::End ||
           (startsStatement(i) && isName(i + 1) &&
            isAny(i, {"kernel", "program", "fn", "extern", "schedule"}));
  }

  /// The line of a token, or as much of a very long one as is worth showing.
  StringRef lineOf(size_t i) const {
    constexpr size_t reach = 200;
    size_t before = std::min<size_t>(at(i).position.column - 1, reach);
    StringRef line = text.substr(offsetOf(i) - before, 2 * reach);
    return line.take_front(line.find('\n')).trim();
  }

  std::string commentAbove(size_t i) const {
    SmallVector<StringRef> lines;
    StringRef above = text.take_front(offsetOf(i) + 1 - at(i).position.column);
    bool isFirstOnLine = i == 0 || at(i - 1).position.line < at(i).position.line;
    while (isFirstOnLine && above.consume_back("\n")) {
      StringRef line = above.substr(above.rfind('\n') + 1);
      above = above.drop_back(line.size());
      if (line = line.trim(); !line.consume_front("//"))
        break;
      lines.push_back(line.ltrim());
    }
    return llvm::join(llvm::reverse(lines), "\n");
  }

  size_t declare(size_t i, Kind kind, size_t begin) {
    const Position &position = at(i).position;
    declarations.push_back({.kind = kind,
                            .name = at(i).text.str(),
                            .place = {position.file.str(), position.line, position.column},
                            .code = lineOf(i).str(),
                            .offset = offsetOf(i),
                            .begin = begin,
                            .owner = owner.str()});
    return declarations.size() - 1;
  }

  size_t readTopLevel(size_t first) {
    if (at(first).text == "import" && at(first + 1).kind == Token::Kind::String)
      imports.push_back(at(first + 1));
    size_t name = first + (at(first).text == "extern" ? 2 : 1);
    bool isConstant = at(first).text == "let";
    if (!isName(name) || (!isConstant && !startsDefinition(first)))
      return first + 1;
    size_t body = name;
    while (!isConstant && at(body).text != "{" && !startsDefinition(body))
      ++body;
    if (at(first).text == "schedule") {
      size_t end = body;
      while (at(end).text != "}" && !startsDefinition(end))
        ++end;
      schedules.push_back({offsetOf(name + 1), offsetOf(end), at(name).text.str()});
      return end;
    }

    bool isEntry = isAny(first, {"kernel", "program"});
    owner = "";
    size_t own = declare(name,
                         isConstant ? Kind::Constant
                         : isEntry  ? Kind::Entry
                                    : Kind::Function,
                         0);
    declarations[own].comment = commentAbove(first);
    if (isConstant)
      return name;
    declarations[own].code = text.slice(offsetOf(first), offsetOf(body)).rtrim().str();
    owner = at(name).text;
    SmallVector<size_t> parameters = readSignature(name + 1, body);
    return readBody(body, parameters);
  }

  SmallVector<size_t> readSignature(size_t first, size_t end) {
    SmallVector<size_t> found, sizes;
    llvm::StringSet<> names;
    int depth = 0;
    bool awaitsName = false;
    for (size_t i = first; i < end; ++i) {
      bool opens = isAny(i, {"(", "["}) || (i == first && at(i).text == "<");
      depth += int(opens) - int(isAny(i, {")", "]"}) || (depth == 1 && at(i).text == ">"));
      if (depth == 1 && (opens || at(i).text == ","))
        awaitsName = true;
      // Words before the name, such as `out`, qualify it.
      if (!isName(i) || isName(i + 1))
        continue;
      if (std::exchange(awaitsName, false) && names.insert(at(i).text).second)
        found.push_back(declare(i, Kind::Parameter, offsetOf(first)));
      else if (depth > 1 && at(i + 1).text != "(")
        sizes.push_back(i);
    }
    for (size_t i : sizes)
      if (names.insert(at(i).text).second) {
        found.push_back(declare(i, Kind::Parameter, offsetOf(first)));
        declarations.back().comment = "A size, taken from the arguments' shapes.";
        impliedSizes.push_back(found.back());
      }
    return found;
  }

  /// `waiting` belongs to the block that opens next.
  size_t readBody(size_t i, SmallVector<size_t> waiting) {
    SmallVector<SmallVector<size_t>> scopes;
    auto close = [&](ArrayRef<size_t> scope) {
      for (size_t index : scope)
        declarations[index].end = offsetOf(i);
    };
    for (; !startsDefinition(i); ++i) {
      if (at(i).text == "{")
        scopes.push_back(std::exchange(waiting, {}));
      if (at(i).text == "}") {
        close(scopes.pop_back_val());
        if (scopes.empty())
          break;
      }
      if (isName(i) && at(i + 1).text == "in")
        waiting.push_back(declare(i, Kind::Local, offsetOf(i)));
      // `axis d = ...`, `temp T: ...` and their like.
      bool declaresOne = startsStatement(i) && isName(i) && isAny(i + 2, {"=", ":"});
      if (!declaresOne && !isAny(i, {"let", "var"}))
        continue;
      size_t end = i + 1;
      while (!startsStatement(end) && at(end).kind != Token::Kind::End &&
             !isAny(end, {"let", "var"}))
        ++end;
      for (size_t name = i + 1; name < end && isName(name); name += 2) {
        scopes.back().push_back(
            declare(name, Kind::Local, offsetOf(end - 1) + at(end - 1).text.size()));
        if (at(name + 1).text != ",")
          break;
      }
    }
    close(waiting);
    llvm::for_each(scopes, close);
    return i;
  }

  StringRef text, owner;
  std::vector<Token> tokens;
};

/// A file with its imports, or the errors that keep it from loading.
struct Attempt {
  Attempt(StringRef text, StringRef path, llvm::SourceMgr &sources, MLIRContext &context)
      : library(std::make_unique<Library>(sources, context)) {
    HeldDiagnostics diagnostics(context);
    if (!library->load(llvm::MemoryBuffer::getMemBufferCopy(text, path)))
      library.reset();
    errors = std::move(diagnostics.held);
  }

  /// The lines of the root file that the error and its notes point at, earliest first.
  std::set<unsigned> blamedLines(StringRef path) {
    std::set<unsigned> lines;
    auto add = [&](Diagnostic &diagnostic) {
      auto place = diagnostic.getLocation()->findInstanceOf<FileLineColLoc>();
      if (place && place.getFilename() == path)
        lines.insert(place.getLine());
    };
    for (Diagnostic &error : errors) {
      add(error);
      llvm::for_each(error.getNotes(), add);
    }
    return lines;
  }

  std::unique_ptr<Library> library;
  std::vector<Diagnostic> errors;
};

/// `text` without a line, and with the blocks that it leaves open closed. Nothing else moves.
std::string withoutLine(StringRef text, unsigned dropped) {
  std::string result;
  int open = 0;
  unsigned number = 0;
  for (StringRef line : llvm::split(text, '\n')) {
    StringRef code = line.split("//").first;
    int opened = int(code.count('{')) - int(code.count('}'));
    if (++number != dropped)
      result += line;
    else if (opened > 0 && open > 0)
      result += "if true {";
    else if (opened < 0)
      result += "}";
    open += number != dropped || open > 0 ? opened : 0;
    result += '\n';
  }
  return result + std::string(std::max(open, 0), '}');
}

/// Loads what is left once the lines that are being typed are taken out, or null.
std::unique_ptr<Library> recover(std::string text, StringRef path, std::set<unsigned> blamed,
                                 llvm::SourceMgr &sources, MLIRContext &context) {
  constexpr int mostRounds = 3;
  for (int round = 0; round < mostRounds && !blamed.empty(); ++round) {
    // A block may only lack its end. An unfinished line is often noticed on the next.
    unsigned last = *blamed.rbegin();
    std::optional<std::pair<std::string, std::set<unsigned>>> further;
    for (unsigned line :
         SetVector<unsigned>(llvm::from_range, std::array{0U, last, *blamed.begin(), last - 1})) {
      std::string shorter = withoutLine(text, line);
      Attempt attempt(shorter, path, sources, context);
      if (attempt.library)
        return std::move(attempt.library);
      std::set<unsigned> lines = attempt.blamedLines(path);
      if (!further && !lines.empty() && *lines.rbegin() > last)
        further = {std::move(shorter), std::move(lines)};
    }
    if (!further)
      break;
    std::tie(text, blamed) = std::move(*further);
  }
  return nullptr;
}

/// Those of comments such as `// -D N=256 -D P=16`.
Defines definesInComments(StringRef text) {
  Defines defines;
  for (StringRef line : llvm::split(text, '\n')) {
    StringRef rest = line.split("//").second.ltrim();
    while (rest.consume_front("-D")) {
      auto [word, more] = llvm::getToken(rest);
      auto [name, digits] = word.split('=');
      if (int64_t value = 0; !digits.getAsInteger(10, value))
        defines[name.str()] = value;
      rest = more.ltrim();
    }
  }
  return defines;
}

bool isOneOf(ArrayRef<Diagnostic> errors, ArrayRef<StringRef> names) {
  return !errors.empty() && llvm::any_of(names, [&](StringRef name) {
    return StringRef(errors.front().str()).ends_with(("[" + name + "]").str());
  });
}

/// Generates each entry, and notes what each declaration turns out to be.
class Checker {
public:
  Checker(SourceIndex &index, const Library &library, Defines given, bool f8IsFnuz)
      : index(index), library(library), given(std::move(given)), f8IsFnuz(f8IsFnuz) {
    for (Declaration &declaration : index.declarations)
      if (declaration.offset != std::string::npos)
        byPlace[{declaration.place.line, declaration.place.column}] = &declaration;
  }

  std::vector<Diagnostic> check(const Definition &definition) {
    SourceIndex::Entry &entry = index.entries.emplace_back(definition.name.text.str());
    for (int64_t standIn : {128, 64, 8, 1, 4096}) {
      FrontendOptions options{.entry = entry.name, .f8IsFnuz = f8IsFnuz};
      for (const Parameter &generic : definition.generics) {
        std::string name = generic.name.text.str();
        if (given.contains(name))
          options.defines[name] = given.at(name);
        else if (!generic.defaultValue)
          options.defines[name] = entry.standIns[name] = standIn;
      }
      HeldDiagnostics diagnostics(*library.root().path.getContext());
      std::vector<std::pair<Declaration *, Declaration::Meaning>> found;
      Generator generator(library, options);
      generator.onDeclare = [&](Name name, const Item &item) {
        Declaration *declaration = byPlace.lookup({name.position.line, name.position.column});
        if (declaration && name.position.file == library.root().path)
          found.emplace_back(declaration, meaningOf(generator, item));
      };
      entry.module = generator.generate(definition);
      // These errors may be the stand-in's fault.
      if (!entry.standIns.empty() &&
          isOneOf(diagnostics.held, {"require-fails", "shape-mismatch", "bad-range", "limit"}))
        continue;
      for (auto &[declaration, meaning] : found)
        remember(*declaration, std::move(meaning));
      // A program's kernels may take their integers from the command line.
      return isOneOf(diagnostics.held, {"unbound-generic"}) ? std::vector<Diagnostic>()
                                                            : std::move(diagnostics.held);
    }
    return {};
  }

private:
  Declaration::Meaning meaningOf(Generator &generator, const Item &item) const {
    Declaration::Meaning meaning{.isTensor = item.kind == Item::Kind::Tensor,
                                 .entry = index.entries.size() - 1};
    std::string &text = meaning.description;
    if (item.kind == Item::Kind::Axis) {
      text = item.axis->size > 0 ? "an axis of " + counted(item.axis->size, "position")
             : item.axis->size   ? "a whole axis, whose loops the compiler derives"
                                 : "an axis whose size the schedule chooses";
    } else if (meaning.isTensor) {
      text = llvm::formatv(
          "a tensor of {0}, with {1}", tile::spellingOf(tile::formatOf(item.value.getType())),
          counted(cast<tile::TensorType>(item.value.getType()).getRank(), "dimension"));
    } else if (item.kind == Item::Kind::Value) {
      ArrayRef<StringAttr> axes = tile::axesOf(item.value.getType());
      for (StringAttr axis : axes)
        meaning.axes.push_back(axis.str());
      text = tile::spellingOf(defaultFormat(item)) +
             (axes.empty() ? "" : generator.describeAxes(axes));
      if (std::optional<int64_t> value = tile::constantInteger(item.value))
        text += " = " + std::to_string(*value);
    } else if (item.kind != Item::Kind::Pending) {
      text = generator.describe(item);
    }
    return meaning;
  }

  static void remember(Declaration &declaration, Declaration::Meaning meaning) {
    constexpr size_t most = 4;
    bool isKnown = llvm::any_of(declaration.meanings, [&](const Declaration::Meaning &known) {
      return known.description == meaning.description;
    });
    if (!isKnown && !meaning.description.empty() && declaration.meanings.size() < most)
      declaration.meanings.push_back(std::move(meaning));
  }

  SourceIndex &index;
  const Library &library;
  Defines given;
  bool f8IsFnuz;
  DenseMap<std::pair<unsigned, unsigned>, Declaration *> byPlace;
};

/// Loads the imports by themselves, so that they are known whatever state the file is in.
/// Gives the names of the constants among them that a shape can use.
llvm::StringSet<> addImports(SourceIndex &index, ArrayRef<Token> imports, StringRef text,
                             StringRef path, llvm::SourceMgr &sources, MLIRContext &context) {
  std::string stub;
  for (const Token &import : imports)
    stub += "import " + import.text.str() + "\n";
  llvm::SourceMgr loaded;
  Attempt attempt(stub, path, loaded, context);
  if (!attempt.library)
    return imports.empty() ? llvm::StringSet<>()
                           : addImports(index, {}, text, path, sources, context);
  const File &root = attempt.library->root();
  for (auto [token, import] : llvm::zip(imports, root.imports)) {
    size_t begin = token.text.begin() - text.begin();
    index.imports.push_back({begin, begin + token.text.size(), import.file->path.str()});
  }
  llvm::StringSet<> constants;
  auto files = llvm::to_vector(llvm::drop_begin(root.visible));
  llvm::append_range(files, attempt.library->implicit().visible);
  for (auto [file, distance] : files)
    for (unsigned id = 2; id <= loaded.getNumBuffers(); ++id) {
      const llvm::MemoryBuffer &buffer = *loaded.getMemoryBuffer(id);
      if (buffer.getBufferIdentifier() != file->path)
        continue;
      sources.AddNewSourceBuffer(
          llvm::MemoryBuffer::getMemBufferCopy(buffer.getBuffer(), file->path.getValue()), {});
      for (Declaration &declaration : Outliner(buffer.getBuffer(), file->path).declarations)
        if (declaration.owner.empty()) {
          if (declaration.kind == Kind::Constant && !file->isImplicit)
            constants.insert(declaration.name);
          declaration.offset = std::string::npos;
          index.declarations.push_back(std::move(declaration));
        }
    }
  return constants;
}

} // namespace

SourceIndex::SourceIndex(StringRef text, StringRef path, bool f8IsFnuz, llvm::SourceMgr &sources,
                         MLIRContext &context) {
  context.loadDialect<tile::TileDialect>();
  StringAttr file = StringAttr::get(&context, path);
  if (text.size() > limits::sourceBytes) {
    tooMuchSource({file});
    return;
  }
  Outliner outline(text, file);
  declarations = std::move(outline.declarations);
  schedules = std::move(outline.schedules);
  std::vector<Diagnostic> errors;
  withLargeStack([&] {
    llvm::StringSet<> constants = addImports(*this, outline.imports, text, path, sources, context);
    for (const Declaration &declaration : declarations)
      if (declaration.kind == Kind::Constant && declaration.offset != std::string::npos)
        constants.insert(declaration.name);
    for (size_t index : outline.impliedSizes)
      if (constants.contains(declarations[index].name))
        declarations[index].name.clear();
    llvm::erase_if(declarations,
                   [](const Declaration &d) { return d.name.empty() || d.name == "_"; });

    Attempt attempt(text, path, sources, context);
    parses = attempt.library != nullptr;
    llvm::SourceMgr drafts;
    if (!parses)
      attempt.library = recover(text.str(), path, attempt.blamedLines(path), drafts, context);
    errors = std::move(attempt.errors);
    if (!attempt.library)
      return;
    Checker checker(*this, *attempt.library, definesInComments(text), f8IsFnuz);
    for (const Definition &definition : attempt.library->root().definitions) {
      if (!definition.isEntry() || entries.size() == limits::checkedEntries)
        continue;
      for (Diagnostic &error : checker.check(definition))
        if (parses)
          errors.push_back(std::move(error));
    }
  });
  for (Diagnostic &error : errors)
    context.getDiagEngine().emit(std::move(error));
}

StringRef SourceIndex::scheduledAt(size_t offset) const {
  for (const Schedule &schedule : schedules)
    if (schedule.begin <= offset && offset <= schedule.end)
      return schedule.entry;
  return {};
}

std::vector<const Declaration *> SourceIndex::visibleAt(size_t offset) const {
  // A schedule names what is anywhere inside its kernel.
  StringRef scheduled = scheduledAt(offset);
  llvm::MapVector<StringRef, const Declaration *> visible;
  for (const Declaration &declaration : declarations) {
    bool isHere = declaration.begin <= offset && offset <= declaration.end;
    if (!isHere && (scheduled.empty() || declaration.owner != scheduled))
      continue;
    // Later locals hide earlier ones, and imports, which come last, hide nothing.
    const Declaration *&known = visible[declaration.name];
    if (!known || !declaration.owner.empty())
      known = &declaration;
  }
  auto all = llvm::make_second_range(visible);
  return {all.begin(), all.end()};
}

const Declaration *SourceIndex::find(StringRef name, size_t offset) const {
  for (const Declaration &declaration : declarations)
    if (declaration.offset == offset)
      return &declaration;
  for (const Declaration *declaration : visibleAt(offset))
    if (declaration->name == name)
      return declaration;
  return nullptr;
}

std::vector<StringRef> SourceIndex::builtins() {
  SmallVector<StringRef> names = builtinNames();
  return {names.begin(), names.end()};
}

} // namespace hkc
