// Lays source out again from its tokens.
//
// It knows brackets and operators, and next to nothing of statements, so new syntax needs no change
// here. The parser only vouches for the input and the output.

#include "hkc/Frontend/Editing.h"

#include "Library.h"
#include "Limits.h"
#include "Parser.h"
#include "hkc/Support/Text.h"

using namespace mlir;

namespace hkc::frontend {
namespace {

constexpr size_t lineWidth = 100, blockIndent = 2, continuationIndent = 4;
/// A bracket's contents line up behind it, unless it stands further right than this.
constexpr size_t furthestAlignment = 60;

/// A token or a comment, with what separates it from the piece before.
struct Piece {
  enum class Role : uint8_t { Operand, Keyword, Infix, Prefix, Separator, Open, Close, Comment };
  StringRef text;
  Role role = Role::Operand;
  bool isSpaced = false;
  /// 0 within a line, 1 at the start of one, and 2 after a blank line.
  unsigned breaks = 0;
  /// For a brace, its match.
  size_t partner = 0;
};
using Role = Piece::Role;

/// Finds each token's role, and from that the spacing.
class Classifier {
public:
  /// A fragment is an expression, and has no statements.
  Classifier(StringRef source, ArrayRef<Token> tokens, bool isFragment)
      : tokens(tokens), done(source.begin()), startsStatement(!isFragment) {}

  std::vector<Piece> run() {
    for (const Token &token : tokens) {
      if (token.kind == Token::Kind::LineEnd) {
        startsStatement |= previous.text != "," && !isIn("<");
        continue;
      }
      StringRef gap(done, token.text.begin() - done);
      unsigned breaks = takeComments(gap);
      done = token.text.end();
      if (token.kind != Token::Kind::End)
        add(token, breaks, !gap.empty());
    }
    return std::move(pieces);
  }

private:
  bool isIn(StringRef bracket) const {
    return !open.empty() && pieces[open.back()].text == bracket;
  }

  /// Gives the line breaks that follow the last of them.
  unsigned takeComments(StringRef gap) {
    while (true) {
      size_t start = gap.find("//");
      auto breaks = unsigned(std::min<size_t>(gap.take_front(start).count('\n'), 2));
      if (start == StringRef::npos)
        return breaks;
      gap = gap.substr(start);
      StringRef comment = gap.take_front(gap.find('\n'));
      pieces.push_back({comment.rtrim(), Role::Comment, true, breaks});
      gap = gap.substr(comment.size());
    }
  }

  Role roleOf(const Token &token) const {
    StringRef text = token.text;
    bool followsOperand = previous.role == Role::Operand || previous.role == Role::Close;
    if (token.kind == Token::Kind::Word) {
      bool leads = startsStatement && (text == "require" || text == "ref");
      bool isWhen = text == "when" && firstWord == "schedule";
      return isReserved(text) || leads || isWhen ? Role::Keyword : Role::Operand;
    }
    if (token.kind != Token::Kind::Symbol)
      return Role::Operand;
    if (text == "(" || text == "[" || text == "{")
      return Role::Open;
    if (text == ")" || text == "]" || text == "}" || (text == ">" && isIn("<")))
      return Role::Close;
    if (text == "," || text == ";" || text == ":" || text == ".")
      return Role::Separator;
    // As the parser has it, `<` is a bracket after a name that no comparison can start with.
    bool namesKernel =
        count == 1 || (count == 2 && (firstWord == "kernel" || firstWord == "program"));
    if (text == "<" && previous.role == Role::Operand &&
        (previous.text == "bitcast" || (!firstWord.empty() && namesKernel)))
      return Role::Open;
    return text == "~" || (text == "-" && (!followsOperand || startsStatement)) ? Role::Prefix
                                                                                : Role::Infix;
  }

  bool isSpaced(const Piece &piece, bool wasSpaced) const {
    StringRef before = previous.text, text = piece.text;
    if (before.empty())
      return false;
    if (before == "{" || text == "}")
      return before != "{" || text != "}";
    // `1 .x` and `x. 5` would become other tokens, and `2:4` is not a label.
    bool touchesNumber = llvm::isDigit(before.front()) || llvm::isDigit(text.front()) ||
                         (before.size() > 1 && before.front() == '.');
    if (text == "." || before == ".")
      return touchesNumber;
    if (before == ":" && (isIn("[") || touchesNumber))
      return wasSpaced;
    if (previous.role == Role::Open || previous.role == Role::Prefix || piece.role == Role::Close ||
        piece.role == Role::Separator)
      return false;
    bool follows =
        previous.role == Role::Operand || (previous.role == Role::Close && before != "}");
    return piece.role != Role::Open || text == "{" || !follows;
  }

  void add(const Token &token, unsigned breaks, bool wasSpaced) {
    if (startsStatement) {
      firstWord = token.kind == Token::Kind::Word ? token.text : "";
      count = 0;
    }
    Piece piece{.text = token.text, .role = roleOf(token), .breaks = breaks};
    piece.isSpaced = isSpaced(piece, wasSpaced);
    if (piece.role == Role::Open)
      open.push_back(pieces.size());
    if (piece.role == Role::Close && !open.empty()) {
      piece.partner = open.pop_back_val();
      pieces[piece.partner].partner = pieces.size();
    }
    startsStatement = piece.text == "{" || piece.text == "}" || piece.text == ";";
    ++count;
    pieces.push_back(previous = piece);
  }

  ArrayRef<Token> tokens;
  const char *done;
  std::vector<Piece> pieces;
  SmallVector<size_t> open;
  /// The last piece that was no comment.
  Piece previous{.role = Role::Separator};
  /// Of the statement so far.
  StringRef firstWord;
  size_t count = 0;
  bool startsStatement;
};

size_t widthOf(StringRef text) {
  return llvm::count_if(text, [](char c) { return (c & 0xc0) != 0x80; });
}

/// Indents each line, and breaks those that are too long.
class Printer {
public:
  explicit Printer(std::vector<Piece> all) : pieces(std::move(all)) {}

  std::string run() {
    placeBraces();
    // The parser refuses what is longer, and that ends a file of nothing but deep lines.
    for (size_t i = 0; i < pieces.size() && text.size() <= limits::sourceBytes; ++i) {
      if (i == 0 || pieces[i].breaks > 0)
        startLine(i);
      else
        append(pieces[i].role == Role::Comment ? "  " : (pieces[i].isSpaced ? " " : ""));
      print(i);
    }
    return text.empty() ? text : text + "\n";
  }

private:
  /// `{` and `else` join the line before, and a block is on one line or has lines of its own.
  void placeBraces() {
    std::vector<size_t> lines(pieces.size());
    for (size_t i = 1; i < pieces.size(); ++i) {
      Piece &piece = pieces[i];
      bool joins = (piece.text == "{" && pieces[i - 1].role != Role::Comment) ||
                   (piece.text == "else" && pieces[i - 1].text == "}");
      piece.breaks = joins ? 0 : piece.breaks;
      lines[i] = lines[i - 1] + piece.breaks;
      if (piece.text == "}" && lines[piece.partner] != lines[i])
        expand(piece.partner);
    }
  }

  void expand(size_t brace) {
    Piece &first = pieces[brace + 1];
    first.breaks = first.role == Role::Comment ? std::min(first.breaks, 1U) : 1;
    pieces[pieces[brace].partner].breaks = 1;
  }

  void append(StringRef more) {
    llvm::copy_if(more, std::back_inserter(text), [](char c) { return c != '\r'; });
    size_t lineEnd = more.rfind('\n');
    column =
        lineEnd == StringRef::npos ? column + widthOf(more) : widthOf(more.substr(lineEnd + 1));
  }

  void startLine(size_t first) {
    const Piece &piece = pieces[first];
    const Level &level = levels.back();
    indent = piece.role == Role::Close ? level.closing : level.contents;
    if (level.isBlock && lastCode == ",")
      indent += continuationIndent;
    append(std::string(first == 0 ? 0 : piece.breaks, '\n') + std::string(indent, ' '));
    breakLongLine(first);
  }

  /// Opens out the line's first block, or else breaks after the comma in the fewest brackets.
  void breakLongLine(size_t first) {
    constexpr size_t none = SIZE_MAX;
    size_t width = column, block = none, comma = none;
    int depth = 0, best = INT_MAX;
    for (size_t i = first; i + 1 < pieces.size() && pieces[i].role != Role::Comment; ++i) {
      const Piece &piece = pieces[i], &next = pieces[i + 1];
      width += size_t(i > first && piece.isSpaced) + widthOf(piece.text);
      if (piece.text.contains('\n'))
        return;
      if (width > lineWidth && (block != none || comma != none))
        break;
      if (next.breaks > 0 || next.role == Role::Comment)
        return;
      depth += int(piece.role == Role::Open) - int(piece.role == Role::Close);
      if (piece.text == "{" && next.text != "}" && block == none)
        block = i;
      int cost = 2 * depth + (width < lineWidth / 3 ? 3 : 0);
      if (piece.text == "," && next.role != Role::Close && cost <= best)
        std::tie(best, comma) = std::pair(cost, i);
      // The file's last piece ends its line too.
      if (i + 2 == pieces.size() && width + size_t(next.isSpaced) + widthOf(next.text) <= lineWidth)
        return;
    }
    if (block != none)
      expand(block);
    else if (comma != none)
      pieces[comma + 1].breaks = 1;
  }

  void print(size_t index) {
    const Piece &piece = pieces[index];
    append(piece.text);
    if (piece.role != Role::Comment)
      lastCode = piece.text;
    if (piece.role == Role::Close && levels.size() > 1)
      levels.pop_back();
    if (piece.role != Role::Open)
      return;
    size_t outer = levels.back().contents;
    const Piece &next = pieces[index + 1];
    if (piece.text == "{")
      levels.push_back({outer + blockIndent, outer, true});
    else if (next.breaks > 0 || next.role == Role::Comment || column > furthestAlignment)
      levels.push_back({indent + continuationIndent, indent, false});
    else
      levels.push_back({column, indent, false});
  }

  /// An open bracket: the indentation of what it holds, and of its closing bracket.
  struct Level {
    size_t contents = 0, closing = 0;
    bool isBlock = true;
  };

  std::vector<Piece> pieces;
  SmallVector<Level> levels{Level()};
  std::string text;
  StringRef lastCode;
  size_t column = 0, indent = 0;
};

/// What formatting must keep: the tokens, and which of them end a statement.
std::vector<std::string> essenceOf(ArrayRef<Token> tokens) {
  std::vector<std::string> kept;
  for (const Token &token : tokens) {
    bool isLineEnd = token.kind == Token::Kind::LineEnd;
    if (isLineEnd && (kept.empty() || llvm::is_contained({"\n", "{", ","}, kept.back())))
      continue;
    if (!kept.empty() && kept.back() == "\n" &&
        llvm::is_contained<StringRef>({"{", "}", "else", ""}, token.text))
      kept.pop_back();
    llvm::erase(kept.emplace_back(token.text), '\r');
  }
  return kept;
}

} // namespace

std::string oneLine(StringRef source) {
  std::string text;
  for (const Piece &piece : Classifier(source, tokenize(source, {}), true).run())
    if (piece.role != Role::Comment)
      text += (piece.isSpaced ? " " : "") + piece.text.str();
  llvm::erase(text, '\r');
  llvm::replace(text, '\n', ' ');
  return text;
}

} // namespace hkc::frontend

using namespace hkc::frontend;

std::optional<std::string> hkc::formatSource(StringRef source, StringRef path,
                                             llvm::SourceMgr &sources, MLIRContext &context) {
  context.loadDialect<tile::TileDialect>();
  StringAttr name = StringAttr::get(&context, path);
  if (source.size() > limits::sourceBytes)
    return tooMuchSource({name});
  auto parses = [&](StringRef text) {
    File file{name};
    return Parser(text, file).parseFile();
  };
  unsigned id =
      sources.AddNewSourceBuffer(llvm::MemoryBuffer::getMemBufferCopy(normalize(source), path), {});
  StringRef before = sources.getMemoryBuffer(id)->getBuffer();
  if (!parses(before))
    return std::nullopt;
  std::vector<Token> tokens = tokenize(before, name);
  std::string after = Printer(Classifier(before, tokens, false).run()).run();

  bool keepsReturns = before.take_front(before.find('\n')).ends_with("\r");
  std::string result = source.starts_with(byteOrderMark) ? byteOrderMark.str() : "";
  result += keepsReturns ? llvm::join(llvm::split(after, '\n'), "\r\n") : after;
  if (result.size() > limits::sourceBytes)
    return tooMuchSource({name});
  if (!parses(after) || essenceOf(tokenize(after, name)) != essenceOf(tokens)) {
    emitError(Position{name}.location(), "formatting would change this file; please report this");
    return std::nullopt;
  }
  return result;
}
