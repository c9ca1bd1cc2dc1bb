// Reads whole files, and replaces them all or not at all.

#ifndef HKC_HOST_FILES_H
#define HKC_HOST_FILES_H

#include "hkc/Host/Guard.h"

#include "llvm/Support/JSON.h"
#include "llvm/Support/MemoryBuffer.h"

#include <map>
#include <string>

namespace hkc {

/// Refuses a file, a pipe or a device that holds more than `mostBytes`, without reading the rest.
llvm::Expected<std::unique_ptr<llvm::MemoryBuffer>> readFile(llvm::StringRef path,
                                                             uint64_t mostBytes = 512 << 20);

/// Far above any program's text. The front end has a lower limit of its own.
inline constexpr uint64_t mostSourceBytes = 16 << 20;

/// Safe on any input.
llvm::Expected<llvm::json::Value> parseJson(llvm::StringRef text);

/// How the name of a file begins while it is being written.
inline constexpr llvm::StringLiteral stagingPrefix = ".hkc-";

/// Contents by path; `-` is standard output.
using FileSet = std::map<std::string, std::string>;

/// Writes each file beside its destination, and renames them once all are on disk. So a failure,
/// or a kill, leaves no file half-written. Links are followed, and permissions kept.
llvm::Error replaceFiles(const FileSet &files);

/// Writes a new file, named after `model` with a random digit for each `%`, and gives its path.
/// Unlike the functions beside it, this installs no signal handlers, so a library may call it.
llvm::Expected<std::string> writeNewFile(const llvm::Twine &model, llvm::StringRef contents);

/// `replaceFiles` for files that the user named. One that was not claimed is of unknown format.
llvm::Error writeFiles(const FileSet &files);

} // namespace hkc

#endif
