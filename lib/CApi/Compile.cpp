// Turns the C API's options into the driver's requests.

#include "hkc/Driver/Compile.h"

#include "Call.h"
#include "hkc/Driver/Jit.h"
#include "hkc/Driver/Problem.h"
#include "hkc/Driver/Rewritten.h"
#include "hkc/Host/Errors.h"

using namespace llvm;
using namespace hkc;
using namespace hkc::driver;

static const char *nameOf(const char *name) { return name; }
static const char *nameOf(const HkcDefine &define) { return define.name; }
static const char *nameOf(const HkcNamedArgument &argument) { return argument.name; }

template <typename Item>
static Expected<ArrayRef<Item>> readList(const Item *items, size_t count, StringRef what) {
  if (count > 0 && (!items || !all_of(ArrayRef(items, count),
                                      [](const Item &item) { return nameOf(item) != nullptr; })))
    return capi::misuse("the " + what + ", or one of their names, are NULL");
  return ArrayRef(items, count);
}

static Expected<CompileRequest> readOptions(const HkcCompileOptions *options) {
  if (!options)
    return capi::misuse("the options are NULL");
  HKC_LET(targets, readList(options->targets, options->targetCount, "targets"));
  HKC_LET(entries, readList(options->entries, options->entryCount, "entries"));
  HKC_LET(defines, readList(options->defines, options->defineCount, "defines"));
  HKC_LET(wanted, readList(options->wanted, options->wantedCount, "wanted tensors"));
  CompileRequest request{.source = {.schedule = StringRef(options->schedule).str()},
                         .entries = {entries.begin(), entries.end()},
                         .allEntries = options->allEntries != 0,
                         .targets = {targets.begin(), targets.end()},
                         .emit = StringRef(options->emit).empty() ? "bundle" : options->emit,
                         .wanted = {wanted.begin(), wanted.end()},
                         .spillsAreErrors = options->spillsAreErrors != 0};
  for (const HkcDefine &define : defines)
    request.source.defines[define.name] = define.value;
  return request;
}

HkcStatus hkcCompile(const HkcSource *source, const HkcCompileOptions *options,
                     const HkcResult **result) {
  return capi::call(result, [&](const Listener &listener) -> Expected<std::string> {
    HKC_LET(request, readOptions(options));
    HKC_LET(session, capi::reopen(source, listener));
    request.source.file = session->file();
    return compileInMemory(*session, request);
  });
}

HkcStatus hkcCompileFor(const HkcSource *source, const HkcCompileOptions *options,
                        const HkcNamedArgument *arguments, size_t count, const HkcResult **result) {
  return capi::call(result, [&](const Listener &listener) -> Expected<std::string> {
    HKC_LET(request, readOptions(options));
    if (request.targets.size() != 1 || request.entries.size() > 1 || request.allEntries ||
        (request.emit != "bundle" && request.emit != "gradient") || request.spillsAreErrors)
      return capi::misuse("hkcCompileFor takes one target, at most one entry, defines and a "
                          "schedule, and no other option");
    if (!request.entries.empty())
      request.source.entry = request.entries.front();
    HKC_LET(given, readList(arguments, count, "arguments"));
    NamedArguments named;
    for (const HkcNamedArgument &argument : given)
      if (argument.value.kind != HKC_ABSENT && !named.emplace(argument.name, argument.value).second)
        return capi::misuse("'" + StringRef(argument.name) + "' is given twice");
    HKC_LET(session, capi::reopen(source, listener));
    if (request.emit == "gradient") {
      HKC_RETURN_IF_ERROR(inferDefines(*session, request.source, {}, shapesOf(named)));
      return printGradient(*session, request.source, request.targets.front(), request.wanted);
    }
    return compileForArguments(*session, request.source, named, request.targets.front());
  });
}
