// Opens a source, and describes its entries.

#include "Call.h"
#include "hkc/Driver/Jit.h"
#include "hkc/Host/Errors.h"
#include "hkc/Host/Guard.h"

#include <deque>

using namespace hkc;
using namespace hkc::driver;
using llvm::Expected;

/// It never changes once it is made.
struct HkcSource {
  HkcSource(llvm::StringRef path, Session &session)
      : path(path), snapshot(session.snapshot()), imports(session.imports()),
        infos(session.entries()) {
    snapshot.isComplete = true;
    std::optional<std::string> chosen = findDefaultEntry(session);
    for (const EntryInfo &info : infos)
      entries.push_back(view(info, info.name == chosen));
  }

  std::string path;
  Snapshot snapshot;
  std::vector<std::string> imports;
  std::vector<HkcSourceEntry> entries;

private:
  HkcSourceEntry view(const EntryInfo &info, bool isDefault) {
    auto &[parameters, constants, sizes] = lists.emplace_back();
    for (const EntryInfo::Parameter &parameter : info.parameters)
      parameters.push_back({parameter.name.c_str(), parameter.type.c_str(), roleOf(parameter),
                            parameter.rank, parameter.hasDefault});
    for (const EntryInfo::Generic &generic : info.generics)
      constants.push_back({generic.name.c_str(), "i64", HKC_ROLE_SCALAR, 0, generic.hasDefault});
    for (const std::string &size : info.sizes)
      sizes.push_back(size.c_str());
    return {info.name.c_str(), info.isProgram,   isDefault,    parameters.data(), parameters.size(),
            constants.data(),  constants.size(), sizes.data(), sizes.size()};
  }

  /// What `entries` points into.
  struct Lists {
    std::vector<HkcSourceParameter> parameters, constants;
    std::vector<const char *> sizes;
  };
  std::vector<EntryInfo> infos;
  std::deque<Lists> lists;
};

Expected<std::unique_ptr<Session>> capi::reopen(const HkcSource *source, const Listener &listener) {
  if (!source)
    return misuse("the source is NULL");
  return Session::read(source->path, source->snapshot, listener);
}

static Expected<std::string> openSource(const char *path, std::optional<llvm::StringRef> text,
                                        HkcSource **source, const Listener &listener) {
  if (!path || !source)
    return capi::misuse("the path, or the place for the source, is NULL");
  Snapshot snapshot;
  if (text)
    snapshot.contents[snapshot.identities[path] = resolvePath(path)] = *text;
  HKC_LET(session, Session::read(path, std::move(snapshot), listener));
  *source = new HkcSource(path, *session);
  return "";
}

HkcStatus hkcSourceOpen(const char *path, HkcSource **source, const HkcResult **result) {
  return capi::call(result, [&](const Listener &listener) {
    return openSource(path, std::nullopt, source, listener);
  });
}

HkcStatus hkcSourceLoad(const char *path, const char *text, size_t bytes, HkcSource **source,
                        const HkcResult **result) {
  return capi::call(result, [&](const Listener &listener) -> Expected<std::string> {
    if (!text && bytes > 0)
      return capi::misuse("the text is NULL");
    return openSource(path, llvm::StringRef(text, bytes), source, listener);
  });
}

void hkcSourceRelease(HkcSource *source) { delete source; }

const HkcSourceEntry *hkcSourceEntry(const HkcSource *source, size_t index) {
  return source && index < source->entries.size() ? &source->entries[index] : nullptr;
}

const char *hkcSourceImport(const HkcSource *source, size_t index) {
  return source && index < source->imports.size() ? source->imports[index].c_str() : nullptr;
}
