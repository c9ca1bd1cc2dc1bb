// Loads imports, from disk or from the embedded standard library.

#include "Library.h"
#include "Limits.h"
#include "Parser.h"
#include "hkc/Support/Text.h"

#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Path.h"

using namespace mlir;
using llvm::MemoryBuffer;

namespace hkc::frontend {
namespace {

struct StandardFile {
  StringRef name, text;
};

const std::initializer_list<StandardFile> standardFiles = {
#include "hkc/Frontend/StandardLibrary.inc"
};

constexpr StringRef standardPrefix = "std/";

SmallString<128> pathOf(const File &from, const Import &import) {
  SmallString<128> path;
  if (llvm::sys::path::is_relative(import.path))
    path = llvm::sys::path::parent_path(from.path.getValue());
  llvm::sys::path::append(path, import.path);
  return path;
}

SmallVector<std::pair<const File *, unsigned>> visibleFrom(const File &from) {
  SmallVector<std::pair<const File *, unsigned>> queue = {{&from, 0}};
  SmallPtrSet<const File *, 8> seen = {&from};
  for (size_t i = 0; i < queue.size(); ++i)
    for (const Import &import : queue[i].first->imports)
      if ((from.isImplicit || !import.file->isImplicit) && seen.insert(import.file).second)
        queue.emplace_back(import.file, queue[i].second + 1);
  return queue;
}

} // namespace

std::string normalize(StringRef source) {
  std::string text = decodeText(source);
  for (size_t i = 0; i < text.size(); ++i)
    if (text[i] == '\r' && text[i + 1] != '\n')
      text[i] = '\n';
  return text;
}

Error tooMuchSource(Position position) {
  return errorAt(Diag::Limit, position, "a file and its imports may hold at most {0} KiB",
                 limits::sourceBytes >> 10);
}

bool Library::isFile(StringRef path) const {
  return snapshot && snapshot->isComplete ? snapshot->identities.contains(path.str())
                                          : llvm::sys::fs::is_regular_file(path);
}

std::string Library::identityOf(StringRef path) {
  SmallString<128> real;
  if (llvm::sys::fs::real_path(path, real))
    real = path;
  return snapshot ? snapshot->identities.try_emplace(path.str(), real.str()).first->second
                  : real.str().str();
}

bool Library::load(std::unique_ptr<MemoryBuffer> buffer) {
  std::string identity = identityOf(buffer->getBufferIdentifier());
  if (!add(std::move(buffer), identity, false, 0))
    return false;
  // The limits are on what the user wrote.
  bytes = 0;
  math = importStandard({"std/math.tile", {root().path}}, "math", 0);
  if (!math)
    return false;
  SmallPtrSet<const File *, 8> implicitFiles(llvm::from_range,
                                             llvm::make_first_range(visibleFrom(*math)));
  for (File &file : files)
    file.isImplicit = implicitFiles.contains(&file);
  for (File &file : files) {
    file.visible = visibleFrom(file);
    for (Schedule &schedule : file.schedules) {
      auto found = lookup(file, schedule.entry.text);
      if (found.size() != 1 || !found[0]->isEntry())
        return errorAt(Diag::UnknownName, schedule.entry.position,
                       "'{0}' does not name one kernel or program", schedule.entry.text);
      schedule.definition = found[0];
    }
  }
  return true;
}

const File *Library::add(std::unique_ptr<MemoryBuffer> buffer, StringRef identity, bool isStandard,
                         size_t depth) {
  File &file = files.emplace_back();
  file.path = StringAttr::get(&context, buffer->getBufferIdentifier());
  file.isStandard = isStandard;
  loaded[identity] = &file;
  if (snapshot && !isStandard)
    snapshot->contents.try_emplace(identity.str(), buffer->getBuffer());
  bytes += buffer->getBufferSize();
  if (bytes > limits::sourceBytes)
    return tooMuchSource({file.path});
  buffer = MemoryBuffer::getMemBufferCopy(normalize(buffer->getBuffer()), file.path.getValue());
  StringRef text = buffer->getBuffer();
  sources.AddNewSourceBuffer(std::move(buffer), SMLoc());
  if (!Parser(text, file).parseFile())
    return nullptr;

  for (Import &import : file.imports) {
    if (!isStandard && (depth >= limits::importDepth || files.size() >= limits::files))
      return errorAt(Diag::Limit, import.position, "imports may go {0} deep, and reach {1} files",
                     limits::importDepth, limits::files);
    StringRef name = import.path;
    bool isLocal = !name.consume_front(standardPrefix) || isFile(pathOf(file, import));
    import.file = isStandard || !isLocal ? importStandard(import, name, depth + 1)
                                         : importFile(file, import, depth + 1);
    if (!import.file)
      return nullptr;
  }
  order.push_back(&file);
  return &file;
}

const File *Library::importStandard(const Import &import, StringRef name, size_t depth) {
  name.consume_back(".tile");
  std::string path = (standardPrefix + name + ".tile").str();
  std::string identity = "<" + path + ">";
  if (const File *known = loaded.lookup(identity))
    return known;
  SmallVector<StringRef> names;
  for (const StandardFile &standard : standardFiles) {
    if (standard.name == name)
      return add(MemoryBuffer::getMemBuffer(standard.text, path), identity, true, depth);
    names.push_back(standard.name);
  }
  return errorAt(Diag::Import, import.position, "the standard library has no '{0}'", name)
      .hint("it has: {0}", llvm::join(names, ", "));
}

const File *Library::importFile(const File &from, const Import &import, size_t depth) {
  namespace sys = llvm::sys;
  SmallString<128> path = pathOf(from, import);
  std::string identity = identityOf(path);
  if (const File *known = loaded.lookup(identity))
    return known;
  if (snapshot && snapshot->contents.contains(identity))
    return add(MemoryBuffer::getMemBufferCopy(snapshot->contents[identity], path), identity, false,
               depth);

  auto cannotRead = [&](const std::string &why) {
    return errorAt(Diag::Import, import.position, "cannot read '{0}': {1}", path, why);
  };
  sys::fs::file_status status;
  if (std::error_code code = sys::fs::status(path, status))
    return cannotRead(code.message());
  // A pipe or a device might never end.
  if (!sys::fs::is_regular_file(status))
    return cannotRead("it is not a regular file");
  if (bytes + status.getSize() > limits::sourceBytes)
    return tooMuchSource(import.position);
  auto buffer = MemoryBuffer::getFile(path, false, true, /*IsVolatile=*/true);
  if (!buffer)
    return cannotRead(buffer.getError().message());
  return add(std::move(*buffer), identity, false, depth);
}

bool parseScheduleText(StringRef text, llvm::SourceMgr &sources, MLIRContext &context, File &file) {
  file.path = StringAttr::get(&context, "<schedule>");
  if (text.empty())
    return true;
  if (text.size() > limits::sourceBytes)
    return tooMuchSource({file.path});
  unsigned id = sources.AddNewSourceBuffer(
      MemoryBuffer::getMemBufferCopy(normalize(text), file.path.getValue()), SMLoc());
  return Parser(sources.getMemoryBuffer(id)->getBuffer(), file).parseScheduleText();
}

SmallVector<const Definition *, 1> Library::lookup(const File &from, StringRef name) {
  SmallVector<const Definition *, 1> found;
  unsigned nearest = 0;
  for (auto [file, distance] : from.visible) {
    if (!found.empty() && distance > nearest)
      break;
    if (const Definition *definition = file->byName.lookup(name)) {
      found.push_back(definition);
      nearest = distance;
    }
  }
  return found;
}

} // namespace hkc::frontend
