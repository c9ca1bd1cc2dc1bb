// Builds the front end's errors, and prints any diagnostic with its source line.

#include "Diagnostics.h"

#include "hkc/Frontend/Frontend.h"
#include "hkc/Frontend/Messages.h"

using namespace mlir;

namespace hkc::frontend {

static StringRef nameOf(Diag id) {
  static constexpr std::array names = {
#define DIAGNOSTIC(id, name) name,
#include "Diagnostics.def"
  };
  return names[static_cast<size_t>(id)];
}

Error::Error(Diag id, Location location, const std::string &message)
    : context(location.getContext()),
      diagnostic(emitError(location, message + " [" + nameOf(id) + "]")) {}

StringRef closestName(StringRef name, ArrayRef<StringRef> candidates) {
  StringRef best;
  unsigned bestDistance = std::min<size_t>(name.size() / 3, 2) + 1;
  for (StringRef candidate : candidates) {
    unsigned distance = name.edit_distance_insensitive(candidate, true, bestDistance);
    if (distance < bestDistance || (distance == bestDistance && candidate < best)) {
      best = candidate;
      bestDistance = distance;
    }
  }
  return best;
}

std::string counted(size_t count, StringRef singular, StringRef plural) {
  std::string noun = plural.empty() ? singular.str() + "s" : plural.str();
  return std::to_string(count) + " " + (count == 1 ? singular.str() : noun);
}

} // namespace hkc::frontend

namespace hkc {

/// Longer lines are not worth showing.
constexpr size_t longestLineShown = 400;

static StringRef findLine(llvm::SourceMgr &sources, FileLineColLoc position) {
  // The latest buffer of a name is the one that was parsed last.
  for (unsigned id = sources.getNumBuffers(); id > 0; --id) {
    const llvm::MemoryBuffer *buffer = sources.getMemoryBuffer(id);
    if (buffer->getBufferIdentifier() != position.getFilename())
      continue;
    const char *start = sources.FindLocForLineAndColumn(id, position.getLine(), 1).getPointer();
    if (!start)
      break;
    return StringRef(start, buffer->getBufferEnd() - start).take_until([](char c) {
      return c == '\n' || c == '\r';
    });
  }
  return {};
}

static void printLine(StringRef line, size_t column, raw_ostream &out) {
  // Control characters would reach the terminal.
  for (char c : line)
    out << (c == '\t' || static_cast<unsigned char>(c) >= ' ' ? c : '?');
  out << '\n';
  for (char c : line.take_front(column - 1)) {
    bool continuesCharacter = (c & 0xc0) == 0x80;
    if (!continuesCharacter)
      out << (c == '\t' ? '\t' : ' ');
  }
  out << "^\n";
}

static StringRef kindOf(DiagnosticSeverity severity) {
  switch (severity) {
  case DiagnosticSeverity::Note:
    return "note";
  case DiagnosticSeverity::Warning:
    return "warning";
  case DiagnosticSeverity::Remark:
    return "remark";
  default:
    return "error";
  }
}

static SourceMessage describeMessage(llvm::SourceMgr &sources, Location location,
                                     DiagnosticSeverity severity, StringRef text) {
  SourceMessage message{.severity = severity, .text = text.str()};
  llvm::raw_string_ostream out(message.rendered);
  auto position = location->findInstanceOf<FileLineColLoc>();
  bool hasLine = position && position.getLine() != 0 && position.getColumn() != 0;
  if (position) {
    message.file = position.getFilename().str();
    out << message.file << ':';
  }
  if (hasLine) {
    message.line = position.getLine();
    message.column = position.getColumn();
    out << message.line << ':' << message.column << ':';
  }
  out << (position ? " " : "") << kindOf(severity) << ": " << text << '\n';
  StringRef line = hasLine ? findLine(sources, position) : StringRef();
  if (!line.empty() && line.size() <= longestLineShown)
    printLine(line, message.column, out);
  return message;
}

SourceMessage describeDiagnostic(llvm::SourceMgr &sources, Diagnostic &diagnostic) {
  Location location = diagnostic.getLocation();
  SourceMessage message =
      describeMessage(sources, location, diagnostic.getSeverity(), diagnostic.str());
  auto addNote = [&](Location place, StringRef text) {
    message.notes.push_back(describeMessage(sources, place, DiagnosticSeverity::Note, text));
    message.rendered += message.notes.back().rendered;
  };
  for (Diagnostic &note : diagnostic.getNotes())
    addNote(note.getLocation(), note.str());
  while (auto call = location->findInstanceOf<CallSiteLoc>()) {
    location = call.getCaller();
    addNote(location, "called from here");
  }
  return message;
}

DiagnosticPrinter::DiagnosticPrinter(llvm::SourceMgr &sources, MLIRContext &context,
                                     raw_ostream &out)
    : ScopedDiagnosticHandler(&context) {
  context.printOpOnDiagnostic(false);
  setHandler([&sources, &out](Diagnostic &diagnostic) {
    out << describeDiagnostic(sources, diagnostic).rendered;
  });
}

} // namespace hkc
