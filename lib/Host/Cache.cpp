// An entry is a line with the format's version, a checksum of its key and value, and the value.

#include "hkc/Host/Cache.h"

#include "hkc/Host/Errors.h"
#include "hkc/Host/Files.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/BLAKE3.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/Process.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <sys/stat.h>

using namespace llvm;
using namespace hkc;
namespace fs = llvm::sys::fs;

static constexpr StringLiteral entryEnding = ".hkc-entry";

static std::string digest(ArrayRef<StringRef> parts) {
  BLAKE3 hash;
  for (StringRef part : parts) {
    hash.update(utostr(part.size()) + ":");
    hash.update(part);
  }
  return toHex(hash.final(), /*LowerCase=*/true);
}

static std::string headerOf(StringRef key, StringRef value) {
  return "hkc cache 1 " + digest({key, value});
}

/// Changes whenever the file is rebuilt or replaced, which a version number would not.
static std::string identify(StringRef path) {
  fs::file_status status;
  if (fs::status(path, status))
    return "";
  return utostr(status.getSize()) + " " +
         itostr(status.getLastModificationTime().time_since_epoch().count());
}

/// The program or the library that holds this function.
static std::string identifyHolder(void *function) {
  Dl_info symbol{};
  link_map *holder = nullptr;
  if (!dladdr1(function, &symbol, reinterpret_cast<void **>(&holder), RTLD_DL_LINKMAP))
    return "";
  return identify(*holder->l_name ? holder->l_name : fs::getMainExecutable(nullptr, nullptr));
}

/// Taken as they are loaded, since a process may outlive the files.
static const std::string builds = identifyHolder(reinterpret_cast<void *>(&identify)) + " " +
                                  identifyHolder(reinterpret_cast<void *>(&fs::getMainExecutable));

Cache::Cache() {
  SmallString<128> path(sys::Process::GetEnv("HKC_CACHE_DIR").value_or(""));
  if (path.empty() && sys::path::cache_directory(path))
    sys::path::append(path, "hkc");
  std::optional<std::string> bytes = sys::Process::GetEnv("HKC_CACHE_BYTES");
  if (bytes && StringRef(*bytes).getAsInteger(10, capacity))
    warn("HKC_CACHE_BYTES is not a number of bytes, and is ignored");
  if (capacity > 0)
    folder = path.str();
}

std::string Cache::keyOf(ArrayRef<StringRef> parts) {
  return digest({hkcVersion(), builds, digest(parts)});
}

std::string Cache::pathOf(StringRef key) const { return (folder + "/" + key + entryEnding).str(); }

std::optional<std::string> Cache::find(StringRef key) const {
  if (folder.empty())
    return std::nullopt;
  auto buffer = expectedToOptional(readFile(pathOf(key)));
  if (!buffer)
    return std::nullopt;
  auto [header, value] = (*buffer)->getBuffer().split('\n');
  if (header != headerOf(key, value))
    return std::nullopt;
  // The modification time records the last use, since many mounts keep no access times.
  utimensat(AT_FDCWD, pathOf(key).c_str(), nullptr, 0);
  return value.str();
}

void Cache::store(StringRef key, StringRef value) const {
  if (folder.empty() || fs::create_directories(folder, /*IgnoreExisting=*/true, fs::owner_all))
    return;
  std::optional<std::string> staged = expectedToOptional(writeNewFile(
      folder + "/" + stagingPrefix + "%%%%%%%%", headerOf(key, value) + "\n" + value.str()));
  if (staged && fs::rename(*staged, pathOf(key)))
    (void)fs::remove(*staged);
  trim();
}

void Cache::trim() const {
  // A writer that has been at it for this long was killed.
  constexpr std::chrono::hours abandonedAfter(1);
  std::vector<std::tuple<sys::TimePoint<>, uint64_t, std::string>> entries;
  uint64_t total = 0;
  std::error_code error;
  for (fs::directory_iterator file(folder, error), end; !error && file != end;
       file.increment(error)) {
    ErrorOr<fs::basic_file_status> status = file->status();
    if (!status)
      continue;
    StringRef name = sys::path::filename(file->path());
    sys::TimePoint<> used = status->getLastModificationTime();
    if (name.ends_with(entryEnding)) {
      entries.emplace_back(used, status->getSize(), file->path());
      total += status->getSize();
    } else if (name.starts_with(stagingPrefix) &&
               std::chrono::system_clock::now() - used > abandonedAfter) {
      (void)fs::remove(file->path());
    }
  }
  llvm::sort(entries);
  for (const auto &[used, bytes, path] : entries) {
    if (total <= capacity)
      break;
    (void)fs::remove(path);
    total -= bytes;
  }
}
