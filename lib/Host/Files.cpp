// File input, and atomic output.

#include "hkc/Host/Files.h"

#include "hkc/Host/Errors.h"

#include "llvm/ADT/ScopeExit.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Path.h"

#include <unistd.h>

using namespace llvm;
namespace fs = llvm::sys::fs;

Expected<std::unique_ptr<MemoryBuffer>> hkc::readFile(StringRef path, uint64_t mostBytes) {
  auto cannotRead = [&](const Twine &why) { return fault("cannot read '" + path + "': " + why); };
  auto tooLarge = [&] {
    return cannotRead("it is over the limit of " + Twine(mostBytes >> 20) + " MiB");
  };
  Expected<fs::file_t> file = fs::openNativeFileForRead(path);
  if (!file)
    return cannotRead(toString(file.takeError()));
  scope_exit close([&] { (void)fs::closeFile(*file); });
  fs::file_status status;
  if (!fs::status(*file, status) && fs::is_regular_file(status)) {
    if (status.getSize() > mostBytes)
      return tooLarge();
    // A copy, since a mapping would change, or fault, if the file were rewritten meanwhile.
    auto buffer = MemoryBuffer::getOpenFile(*file, path, status.getSize(),
                                            /*RequiresNullTerminator=*/true, /*IsVolatile=*/true);
    if (!buffer)
      return cannotRead(buffer.getError().message());
    return std::move(*buffer);
  }
  // A pipe's size is known only at its end. Pieces, unlike one growing string, are never held
  // twice.
  constexpr size_t pieceBytes = 64 << 10;
  std::vector<std::string> pieces;
  size_t total = 0;
  for (std::string piece(pieceBytes, 0); total <= mostBytes;) {
    Expected<size_t> count = fs::readNativeFile(*file, {piece.data(), piece.size()});
    if (!count)
      return cannotRead(toString(count.takeError()));
    if (*count == 0)
      return MemoryBuffer::getMemBufferCopy(join(pieces, ""), path);
    total += pieces.emplace_back(piece, 0, *count).size();
  }
  return tooLarge();
}

static Error cannotWrite(StringRef path, std::error_code error) {
  if (!error)
    return Error::success();
  return hkc::fault("cannot write '" + path + "': " + error.message());
}

static std::error_code writeAll(raw_fd_ostream &stream, StringRef contents) {
  stream << contents;
  stream.flush();
  std::error_code error = stream.error();
  stream.clear_error();
  return error;
}

Expected<std::string> hkc::writeNewFile(const Twine &model, StringRef contents) {
  int descriptor = -1;
  SmallString<128> path;
  HKC_RETURN_IF_ERROR(cannotWrite(model.str(), fs::createUniqueFile(model, descriptor, path)));
  raw_fd_ostream stream(descriptor, /*shouldClose=*/false);
  std::error_code error = writeAll(stream, contents);
  close(descriptor);
  if (!error)
    return path.str().str();
  (void)fs::remove(path);
  return cannotWrite(path, error);
}

Error hkc::writeFiles(const FileSet &files) {
  for (const std::string &path : make_first_range(files))
    if (!isClaimed(path))
      HKC_RETURN_IF_ERROR(claimOutput({path, "the output"}, FileFormat::Unknown));
  return replaceFiles(files);
}

Error hkc::replaceFiles(const FileSet &files) {
  std::vector<std::pair<fs::TempFile, std::string>> staged;
  scope_exit discardRest([&] {
    for (auto &[file, destination] : staged)
      consumeError(file.discard());
  });

  for (const auto &[path, contents] : files) {
    if (path == "-") {
      HKC_RETURN_IF_ERROR(cannotWrite("standard output", writeAll(outs(), contents)));
      continue;
    }
    fs::file_status status;
    bool exists = !fs::status(path, status);
    if (exists && !fs::is_regular_file(status)) {
      // A device or a pipe cannot be replaced, and a folder fails here.
      std::error_code error;
      raw_fd_ostream stream(path, error);
      HKC_RETURN_IF_ERROR(cannotWrite(path, error ? error : writeAll(stream, contents)));
      continue;
    }
    std::string destination = resolvePath(path);
    SmallString<128> model = sys::path::parent_path(destination);
    sys::path::append(model, stagingPrefix + "%%%%%%%%");
    Expected<fs::TempFile> file = fs::TempFile::create(model);
    if (!file)
      return cannotWrite(path, errorToErrorCode(file.takeError()));
    int descriptor = file->FD;
    staged.emplace_back(std::move(*file), destination);
    raw_fd_ostream stream(descriptor, /*shouldClose=*/false);
    HKC_RETURN_IF_ERROR(cannotWrite(path, writeAll(stream, contents)));
    if (exists)
      HKC_RETURN_IF_ERROR(cannotWrite(path, fs::setPermissions(descriptor, status.permissions())));
    // Only a file that takes another's place has anything to lose in a power cut.
    if (exists && fsync(descriptor) != 0)
      return cannotWrite(path, errnoAsErrorCode());
  }

  while (!staged.empty()) {
    auto [file, destination] = std::move(staged.back());
    staged.pop_back();
    HKC_RETURN_IF_ERROR(cannotWrite(destination, errorToErrorCode(file.keep(destination))));
  }
  return Error::success();
}

/// LLVM's parser recurses without limit, and hkc's files are a few levels deep.
static bool nestsTooDeeply(StringRef text) {
  constexpr int limit = 64;
  int depth = 0;
  bool inString = false;
  for (size_t i = 0; i < text.size() && depth <= limit; ++i) {
    char c = text[i];
    if (c == '\\')
      ++i;
    else if (c == '"')
      inString = !inString;
    else if (!inString)
      depth += int(c == '[' || c == '{') - int(c == ']' || c == '}');
  }
  return depth > limit;
}

Expected<json::Value> hkc::parseJson(StringRef text) {
  if (nestsTooDeeply(text))
    return fault("it nests too deeply");
  return json::parse(text);
}
