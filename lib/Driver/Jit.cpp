// Compiles for tensors that are described, not given.

#include "hkc/Driver/Jit.h"

#include "hkc/Bundle/World.h"
#include "hkc/Driver/Problem.h"
#include "hkc/Host/Errors.h"
#include "hkc/Support/Text.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/JSON.h"

using namespace llvm;
using namespace hkc;
using namespace hkc::driver;

static json::Value describeEntry(const EntryInfo &info) {
  json::Array generics, parameters;
  for (const EntryInfo::Generic &generic : info.generics)
    generics.push_back(json::Object{{"name", generic.name}, {"has_default", generic.hasDefault}});
  for (const EntryInfo::Parameter &parameter : info.parameters) {
    const char *tensorRole = parameter.isRead ? "inout" : "out";
    tensorRole = parameter.isWritten ? tensorRole : "in";
    tensorRole = parameter.type == "flag" ? "temp" : tensorRole;
    parameters.push_back(json::Object{{"name", parameter.name},
                                      {"type", parameter.type},
                                      {"rank", parameter.rank},
                                      {"has_default", parameter.hasDefault},
                                      {"role", parameter.isTensor ? tensorRole : "scalar"}});
  }
  return json::Object{{"name", info.name},
                      {"program", info.isProgram},
                      {"generics", std::move(generics)},
                      {"sizes", info.sizes},
                      {"parameters", std::move(parameters)}};
}

/// Neither paths nor comments need be UTF-8, so both go in hexadecimal.
static json::Value describeSnapshot(const Snapshot &snapshot) {
  auto encode = [](const std::map<std::string, std::string> &map) {
    json::Object object;
    for (const auto &[key, value] : map)
      object[toHex(key)] = toHex(value);
    return object;
  };
  return json::Array{encode(snapshot.identities), encode(snapshot.contents)};
}

static Expected<Snapshot> readSnapshot(const std::string &path) {
  Snapshot snapshot{.isComplete = !path.empty()};
  if (path.empty())
    return snapshot;
  HKC_LET(buffer, readFile(path));
  std::optional<json::Value> value = expectedToOptional(parseJson(decodeText(buffer->getBuffer())));
  std::vector<std::map<std::string, std::string>> maps;
  json::Path::Root root;
  bool isWhole = value && json::fromJSON(*value, maps, root) && maps.size() == 2;
  for (auto [from, to] : zip(maps, std::array{&snapshot.identities, &snapshot.contents}))
    for (const auto &[key, text] : from)
      if (std::string name; isWhole)
        isWhole = tryGetFromHex(key, name) && tryGetFromHex(text, (*to)[name]);
  if (!isWhole)
    return fault("'" + path + "' does not hold the 'snapshot' that --signature prints");
  return snapshot;
}

Error driver::printSignatures(const Request &request) {
  HKC_LET(session, Session::open(request.file));
  json::Value chosen = nullptr;
  {
    // A file of several kernels has no default, which is no fault here.
    mlir::ScopedDiagnosticHandler silence(&session->context(), [](mlir::Diagnostic &) {});
    if (std::optional<EntryInfo> info = expectedToOptional(session->findEntry(request.entry)))
      chosen = info->name;
  }
  std::vector<EntryInfo> entries = session->entries();
  outs() << formatv("{0:2}\n", json::Value(json::Object{
                                   {"version", 1},
                                   {"default", std::move(chosen)},
                                   {"imports", session->imports()},
                                   {"snapshot", describeSnapshot(session->snapshot())},
                                   {"entries", json::Array(map_range(entries, describeEntry))}}));
  return Error::success();
}

/// Gives the number of integers, unless the text is not a list of them.
static std::optional<int32_t> parseList(StringRef text, MutableArrayRef<int64_t> values) {
  SmallVector<StringRef> items;
  if (!text.empty())
    text.split(items, ',');
  if (items.size() > values.size())
    return std::nullopt;
  for (auto [item, value] : zip(items, values))
    if (item.getAsInteger(10, value))
      return std::nullopt;
  return int32_t(items.size());
}

static Expected<HkcTensor> parseView(StringRef name, StringRef text) {
  constexpr uintptr_t addressPeriod = 256;
  SmallVector<StringRef> parts(split(text, ':'));
  HkcTensor view{};
  uintptr_t address = 0;
  std::optional<int32_t> rank = parts.size() == 3 ? parseList(parts[0], view.shape) : std::nullopt;
  if (!rank || parseList(parts[1], view.strides) != rank || parts[2].getAsInteger(10, address))
    return usageError("expected " + name + "=DIMS:STRIDES:ADDRESS, as in 64,128:128,1:0");
  view.rank = *rank;
  // NOLINTNEXTLINE(performance-no-int-to-ptr): only its alignment is ever looked at.
  view.data = reinterpret_cast<void *>(addressPeriod + address % addressPeriod);
  return view;
}

Error driver::compileForViews(Request request, const Assignments &assignments, StringRef target,
                              const std::string &output, const std::string &snapshotPath) {
  HKC_RETURN_IF_ERROR(checkTarget(target));
  HKC_RETURN_IF_ERROR(claimOutput({output, "-o"}, FileFormat::Bundle));
  HKC_LET(snapshot, readSnapshot(snapshotPath));
  HKC_LET(session, Session::open(request.file, std::move(snapshot)));
  HKC_LET(info, session->findEntry(request.entry));
  std::map<std::string, HkcTensor> views;
  std::map<std::string, Shape> shapes;
  for (const EntryInfo::Parameter &parameter : info.parameters) {
    auto text = assignments.find(parameter.name);
    if (!parameter.isTensor || text == assignments.end())
      continue;
    HKC_LET(view, parseView(parameter.name, text->second));
    views[parameter.name] = view;
    shapes[parameter.name] = {view.shape, view.shape + view.rank};
  }
  HKC_RETURN_IF_ERROR(inferDefines(*session, request, assignments, shapes));
  HKC_LET(instance, session->instantiate(request, target));

  const bundle::Entry &entry = instance.entry();
  std::vector<HkcArgument> arguments(entry.parameters.size());
  // A scalar that is left out here comes with the launch.
  for (auto [parameter, argument] : zip(entry.parameters, arguments))
    if (parameter.role == HKC_ROLE_SCALAR && !parameter.defaultValue)
      argument = hkcIntArgument(0);
  for (const auto &[name, text] : assignments) {
    if (bundle::namesRank(name) && !entry.findParameter(name))
      continue;
    HKC_LET(index, findUserParameter(entry, name));
    if (auto view = views.find(name); view != views.end()) {
      view->second.type = entry.parameters[index].type;
      arguments[index] = hkcTensorArgument(view->second);
    } else {
      HKC_RETURN_IF_ERROR(parseScalar(entry.parameters[index], text).moveInto(arguments[index]));
    }
  }
  bundle::Binding binding;
  HKC_RETURN_IF_ERROR(toError(bundle::bind(entry, arguments, binding)));
  HKC_LET(compiled, compileFor(instance, binding));
  return writeFiles({{output, compiled.bytes}});
}
