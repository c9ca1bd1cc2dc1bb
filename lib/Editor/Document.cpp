// Answers an editor's questions from the front end's index and the back end's plans.

#include "Document.h"

#include "hkc/Pipeline/Pipeline.h"
#include "hkc/Target/Target.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/ConvertUTF.h"

using namespace mlir;
namespace json = llvm::json;

namespace hkc::editor {
namespace {

using Kind = Declaration::Kind;
using lsp::CompletionItemKind;

constexpr StringRef topLevelWords = "kernel program fn extern let schedule import out inout";
constexpr StringRef statementWords =
    "let var axis temp grid for in while if else break continue return require and or not";
constexpr StringRef scheduleWords =
    "on when tile waves loop grid share occupancy launch stages overlap order "
    "persistent separate none interleave pingpong producer linear chiplet window chunk head_first "
    "naive_head_first block_first swizzled_block_first ragged accumulate fast parts batch "
    "invariant";

bool isWordCharacter(char c) { return llvm::isAlnum(c) || c == '_'; }

/// The UTF-16 units of the character that starts with this byte; 0 for the rest of a character.
int unitsOf(char byte) { return (byte & 0xc0) == 0x80 ? 0 : (uint8_t(byte) >= 0xf0 ? 2 : 1); }

bool endsLine(StringRef text, size_t i) {
  return text[i] == '\n' || (text[i] == '\r' && !text.substr(i + 1).starts_with("\n"));
}

size_t startOfLine(StringRef text, int line) {
  size_t offset = 0;
  for (; offset < text.size() && line > 0; ++offset)
    line -= endsLine(text, offset);
  return offset;
}

/// Imported files and messages that quote them need not be UTF-8.
std::string clean(StringRef text) { return json::isUTF8(text) ? text.str() : json::fixUTF8(text); }

std::optional<SourcePlace> placeOf(Location location) {
  auto place = location->findInstanceOf<FileLineColLoc>();
  if (!place)
    return std::nullopt;
  return SourcePlace{place.getFilename().str(), place.getLine(), place.getColumn()};
}

std::string describe(const Defines &defines) {
  return llvm::join(llvm::map_range(defines,
                                    [](const auto &define) {
                                      return define.first + " = " + std::to_string(define.second);
                                    }),
                    ", ");
}

CompletionItemKind completionKind(const Declaration &declaration) {
  if (declaration.kind == Kind::Entry || declaration.kind == Kind::Function)
    return CompletionItemKind::Function;
  return declaration.kind == Kind::Constant ? CompletionItemKind::Constant
                                            : CompletionItemKind::Variable;
}

} // namespace

size_t offsetAt(StringRef text, lsp::Position position) {
  size_t offset = startOfLine(text, position.line);
  for (int units = 0; offset < text.size() && text[offset] != '\n' && text[offset] != '\r';
       ++offset)
    if (int own = unitsOf(text[offset]); own > 0 && (units += own) > position.character)
      break;
  return offset;
}

lsp::Position positionAt(StringRef text, size_t offset) {
  lsp::Position position;
  for (size_t i = 0; i < std::min(offset, text.size()); ++i)
    position = endsLine(text, i)
                   ? lsp::Position(position.line + 1, 0)
                   : lsp::Position(position.line, position.character + unitsOf(text[i]));
  return position;
}

Document::Document(StringRef path, std::string uri, std::string text, StringRef target,
                   Locator locator)
    : path(path), uri(std::move(uri)), original(std::move(text)), target(target), source(original),
      locator(std::move(locator)) {
  if (StringRef(source).starts_with("\xef\xbb\xbf"))
    source.replace(0, 3, "   ");
  for (size_t i = 0; i < source.size(); ++i)
    if (endsLine(source, i))
      source[i] = '\n';
  context.printOpOnDiagnostic(false);
  ScopedDiagnosticHandler handler(&context, [&](Diagnostic &diagnostic) { record(diagnostic); });
  index.emplace(source, path, findTarget(target)->f8IsFnuz, sources, context);
}

StringRef Document::textOf(StringRef file) const {
  for (unsigned id = 1; id <= sources.getNumBuffers() && file != path; ++id)
    if (sources.getMemoryBuffer(id)->getBufferIdentifier() == file)
      return sources.getMemoryBuffer(id)->getBuffer();
  return original;
}

/// The word at a place, or else one character.
lsp::Range Document::rangeOf(const SourcePlace &place) const {
  StringRef text = textOf(place.file);
  size_t begin = startOfLine(text, int(place.line) - 1) + std::max(place.column, 1U) - 1;
  StringRef rest = text.substr(begin);
  size_t length = rest.take_while(isWordCharacter).size();
  if (length == 0 && !rest.empty() && !llvm::isSpace(rest.front()))
    length = llvm::getNumBytesForUTF8(rest.front());
  return {positionAt(text, begin), positionAt(text, begin + length)};
}

json::Value Document::locate(const SourcePlace &place) const {
  return json::Object{{"uri", place.file == path ? uri : locator(place.file, textOf(place.file))},
                      {"range", rangeOf(place)}};
}

void Document::record(Diagnostic &diagnostic, const Defines &standIns) {
  std::string message = diagnostic.str();
  // A fault in another file shows at the call, or else the import, that leads to it.
  SmallVector<SourcePlace> chain;
  for (LocationAttr location = diagnostic.getLocation(); location;) {
    if (std::optional<SourcePlace> place = placeOf(location))
      chain.push_back(*place);
    auto call = location.findInstanceOf<CallSiteLoc>();
    location = call ? LocationAttr(call.getCaller()) : nullptr;
  }
  const auto *own =
      llvm::find_if(chain, [&](const SourcePlace &place) { return place.file == path; });
  size_t import = source.starts_with("import") ? 0 : StringRef(source).find("\nimport") + 1;
  lsp::Range range = own != chain.end() ? rangeOf(*own) : lsp::Range(positionAt(source, import));

  json::Array related;
  auto relate = [&](const SourcePlace &place, StringRef text) {
    related.push_back(json::Object{{"location", locate(place)}, {"message", clean(text)}});
  };
  for (const SourcePlace &place : chain)
    if (&place != own)
      relate(place, &place == chain.begin() ? "the fault is here" : "called from here");
  if (!chain.empty() && own != chain.begin())
    message = llvm::formatv("{0}:{1}: {2}", chain.front().file, chain.front().line, message);
  for (Diagnostic &note : diagnostic.getNotes()) {
    if (std::optional<SourcePlace> place = placeOf(note.getLocation()))
      relate(*place, note.str());
    else
      message += "\nnote: " + note.str();
  }
  if (!standIns.empty())
    message += "\nnote: this is with " + describe(standIns) +
               "; give the real value in a comment, as '// -D NAME=INT'";
  bool isError = diagnostic.getSeverity() == DiagnosticSeverity::Error && standIns.empty();
  json::Value problem = json::Object{{"range", range},
                                     {"severity", int(isError ? lsp::DiagnosticSeverity::Error
                                                              : lsp::DiagnosticSeverity::Warning)},
                                     {"source", "hkc"},
                                     {"message", clean(message)},
                                     {"relatedInformation", std::move(related)}};
  // A program and its kernel find the same fault.
  if (!llvm::is_contained(problems, problem))
    problems.push_back(std::move(problem));
}

void Document::plan() {
  if (plans)
    return;
  plans.emplace();
  for (SourceIndex::Entry &entry : index->entries) {
    std::vector<Inspection> &inspections = plans->emplace_back();
    // What is left of a file that does not parse says nothing of its schedules.
    ScopedDiagnosticHandler handler(&context, [&](Diagnostic &diagnostic) {
      if (index->parses)
        record(diagnostic, entry.standIns);
    });
    if (!entry.module ||
        failed(runPipeline(*entry.module, {.target = {target}, .stopAfter = "tile-expand"})))
      continue;
    for (auto kernel : entry.module->getOps<tile::KernelOp>()) {
      FailureOr<Inspection> inspection =
          inspectKernel(kernel, {.target = target, .facts = fastestFacts(kernel)});
      if (succeeded(inspection))
        inspections.push_back(std::move(*inspection));
    }
  }
}

StringRef Document::wordAt(lsp::Position position) const {
  StringRef text = source;
  size_t begin = offsetAt(original, position);
  while (begin > 0 && isWordCharacter(text[begin - 1]))
    --begin;
  return text.substr(begin).take_while(isWordCharacter);
}

/// Whether text that follows `before` is in a comment or a string.
static bool isProse(StringRef before) {
  bool inString = false;
  StringRef line = before.substr(before.rfind('\n') + 1);
  for (size_t i = 0; i < line.size(); ++i) {
    if (!inString && line.substr(i).starts_with("//"))
      return true;
    inString ^= line[i] == '"';
    i += inString && line[i] == '\\';
  }
  return inString || before.count(R"(""")") % 2 != 0;
}

const Declaration *Document::findDeclaration(StringRef word) const {
  StringRef before(source.data(), word.data() - source.data());
  return word.empty() || before.ends_with(".") || isProse(before)
             ? nullptr
             : index->find(word, before.size());
}

std::string Document::describeLayouts(const Declaration &declaration) {
  constexpr size_t most = 4;
  plan();
  SmallVector<std::string> lines;
  auto add = [&](const std::string &line) {
    if (!llvm::is_contained(lines, line) && lines.size() < most)
      lines.push_back(line);
  };
  for (const Declaration::Meaning &meaning : declaration.meanings)
    for (const Inspection &inspection : (*plans)[meaning.entry]) {
      for (const Inspection::Tile &tile : inspection.tiles)
        if (tile.name == declaration.name && (meaning.isTensor || tile.axes == meaning.axes))
          add(llvm::formatv("- {0}: `{1}`\n", tile.origin, describeLayout(tile.layout, context)));
      for (const Inspection::Choice &choice : inspection.choices)
        if (StringRef(choice.directive).starts_with("tile " + declaration.name + " ="))
          add(llvm::formatv("- `{0}`. {1}\n", choice.directive, choice.reason));
    }
  return lines.empty() ? "" : "\nOn " + target + ":\n" + llvm::join(lines, "");
}

json::Value Document::hover(lsp::Position position) {
  StringRef word = wordAt(position);
  const Declaration *declaration = findDeclaration(word);
  if (!declaration)
    return nullptr;
  std::string text;
  Defines standIns;
  for (const Declaration::Meaning &meaning : declaration->meanings) {
    text += llvm::formatv("`{0}: {1}`\n\n", word, meaning.description);
    standIns.insert(index->entries[meaning.entry].standIns.begin(),
                    index->entries[meaning.entry].standIns.end());
  }
  text += "```tile\n" + declaration->code + "\n```\n";
  if (!declaration->comment.empty())
    text += "\n" + declaration->comment + "\n";
  if (!declaration->meanings.empty())
    text += describeLayouts(*declaration);
  if (!standIns.empty())
    text += "\nWith " + describe(standIns) + " standing in.\n";
  size_t begin = word.data() - source.data();
  lsp::Hover answer({positionAt(original, begin), positionAt(original, begin + word.size())});
  answer.contents.value = clean(text);
  return answer;
}

json::Value Document::definition(lsp::Position position) const {
  size_t offset = offsetAt(original, position);
  for (const SourceIndex::Import &import : index->imports)
    if (import.begin <= offset && offset < import.end)
      return json::Array{locate({import.file, 1, 1})};
  const Declaration *declaration = findDeclaration(wordAt(position));
  return declaration ? json::Array{locate(declaration->place)} : json::Array();
}

json::Value Document::completion(lsp::Position position) const {
  StringRef before(source.data(), wordAt(position).data() - source.data());
  lsp::CompletionList list;
  llvm::StringSet<> offered;
  // The first letter of the sorting text puts the user's own names first.
  auto offer = [&](StringRef label, CompletionItemKind kind, StringRef rank, StringRef detail) {
    if (offered.insert(label).second)
      list.items.emplace_back(label, kind, (rank + label).str()).detail = clean(detail);
  };
  auto offerWords = [&](StringRef words, CompletionItemKind kind) {
    for (StringRef word : llvm::split(words, ' '))
      offer(word, kind, "c", "");
  };
  if (isProse(before))
    return list;
  if (before.ends_with(".")) {
    if (before.size() > 1 &&
        !llvm::isDigit(wordAt(positionAt(original, before.size() - 1)).str()[0]))
      offerWords("begin end size", CompletionItemKind::Field);
    return list;
  }
  bool isInBody = false;
  for (const Declaration *declaration : index->visibleAt(before.size())) {
    isInBody |= !declaration->owner.empty();
    offer(declaration->name, completionKind(*declaration), declaration->owner.empty() ? "b" : "a",
          declaration->meanings.empty() ? declaration->code
                                        : declaration->meanings.front().description);
  }
  if (index->isInSchedule(before.size())) {
    offerWords(scheduleWords, CompletionItemKind::Keyword);
    for (const Target &each : allTargets())
      offerWords(each.name, CompletionItemKind::Keyword);
    return list;
  }
  for (StringRef name : SourceIndex::builtins())
    offer(name, CompletionItemKind::Function, "c", "built in");
  if (isInBody || before.count('{') > before.count('}'))
    offerWords(statementWords, CompletionItemKind::Keyword);
  if (before.count('{') <= before.count('}'))
    offerWords(topLevelWords, CompletionItemKind::Keyword);
  return list;
}

json::Value Document::documentSymbol() const {
  json::Array symbols;
  for (const Declaration &declaration : index->declarations)
    if (declaration.owner.empty() && declaration.place.file == path)
      symbols.push_back(json::Object{
          {"name", declaration.name},
          {"kind", int(declaration.kind == Kind::Constant ? lsp::SymbolKind::Constant
                                                          : lsp::SymbolKind::Function)},
          {"location", locate(declaration.place)}});
  return symbols;
}

json::Value Document::formatting() {
  // The diagnostics have already said why a file cannot be formatted.
  ScopedDiagnosticHandler silence(&context, [](Diagnostic &) {});
  llvm::SourceMgr own;
  std::optional<std::string> formatted = formatSource(original, path, own, context);
  if (!formatted || *formatted == original)
    return json::Array();
  return json::Array{lsp::TextEdit{{{}, positionAt(original, original.size())}, *formatted}};
}

} // namespace hkc::editor
