// Compiles for tensors that are described, not given.

#include "hkc/Driver/Jit.h"

#include "hkc/Bundle/World.h"
#include "hkc/Driver/Problem.h"
#include "hkc/Host/Errors.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/JSON.h"

using namespace llvm;
using namespace hkc;
using namespace hkc::driver;

/// A view from the command line has the type of its parameter.
static constexpr int32_t declaredType = -1;

HkcRole driver::roleOf(const EntryInfo::Parameter &parameter) {
  if (!parameter.isTensor)
    return HKC_ROLE_SCALAR;
  if (parameter.type == "flag")
    return HKC_ROLE_TEMP;
  if (!parameter.isWritten)
    return HKC_ROLE_IN;
  return parameter.isRead ? HKC_ROLE_INOUT : HKC_ROLE_OUT;
}

std::optional<std::string> driver::findDefaultEntry(Session &session, StringRef name) {
  mlir::ScopedDiagnosticHandler silence(&session.context(), [](mlir::Diagnostic &) {});
  std::optional<EntryInfo> info = expectedToOptional(session.findEntry(name));
  return info ? std::optional(info->name) : std::nullopt;
}

static json::Value describeEntry(const EntryInfo &info) {
  constexpr std::array roles = {"in", "out", "inout", "scalar", "size", "temp"};
  json::Array generics, parameters;
  for (const EntryInfo::Generic &generic : info.generics)
    generics.push_back(json::Object{{"name", generic.name}, {"has_default", generic.hasDefault}});
  for (const EntryInfo::Parameter &parameter : info.parameters)
    parameters.push_back(json::Object{{"name", parameter.name},
                                      {"type", parameter.type},
                                      {"rank", parameter.rank},
                                      {"has_default", parameter.hasDefault},
                                      {"role", roles[roleOf(parameter)]}});
  return json::Object{{"name", info.name},
                      {"program", info.isProgram},
                      {"generics", std::move(generics)},
                      {"sizes", info.sizes},
                      {"parameters", std::move(parameters)}};
}

Error driver::printSignatures(const Request &request) {
  HKC_LET(session, Session::open(request.file));
  std::vector<EntryInfo> entries = session->entries();
  outs() << formatv("{0:2}\n", json::Value(json::Object{
                                   {"version", 1},
                                   {"default", findDefaultEntry(*session, request.entry)},
                                   {"imports", session->imports()},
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
  HkcTensor view{.type = declaredType};
  uintptr_t address = 0;
  std::optional<int32_t> rank = parts.size() == 3 ? parseList(parts[0], view.shape) : std::nullopt;
  if (!rank || parseList(parts[1], view.strides) != rank || parts[2].getAsInteger(10, address))
    return usageError("expected " + name + "=DIMS:STRIDES:ADDRESS, as in 64,128:128,1:0");
  view.rank = *rank;
  // NOLINTNEXTLINE(performance-no-int-to-ptr): only its alignment is ever looked at.
  view.data = reinterpret_cast<void *>(addressPeriod + address % addressPeriod);
  return view;
}

std::map<std::string, Shape> driver::shapesOf(const NamedArguments &given) {
  std::map<std::string, Shape> shapes;
  for (const auto &[name, argument] : given)
    if (const HkcTensor &view = argument.as.tensor;
        argument.kind == HKC_TENSOR && view.rank >= 0 && view.rank <= HKC_MAX_RANK)
      shapes[name] = {view.shape, view.shape + view.rank};
  return shapes;
}

Expected<std::string> driver::compileForArguments(Session &session, Request request,
                                                  const NamedArguments &given, StringRef target,
                                                  Assignments words) {
  HKC_RETURN_IF_ERROR(checkTarget(target));
  if (auto ranks = given.find(bundle::ranksParameter);
      ranks != given.end() && ranks->second.kind == HKC_INT)
    words[ranks->first] = std::to_string(ranks->second.as.i);
  HKC_RETURN_IF_ERROR(inferDefines(session, request, words, shapesOf(given)));
  HKC_LET(instance, session.instantiate(request, target));

  const bundle::Entry &entry = instance.entry();
  std::vector<HkcArgument> arguments(entry.parameters.size());
  // A scalar that is left out here comes with the launch.
  for (auto [parameter, argument] : zip(entry.parameters, arguments))
    if (parameter.role == HKC_ROLE_SCALAR && !parameter.defaultValue)
      argument = hkcIntArgument(0);
  auto isUnused = [&](const std::string &name) {
    return bundle::namesRank(name) && !entry.findParameter(name);
  };
  for (const auto &[name, text] : words) {
    if (isUnused(name))
      continue;
    HKC_LET(index, findUserParameter(entry, name));
    HKC_RETURN_IF_ERROR(parseScalar(entry.parameters[index], text).moveInto(arguments[index]));
  }
  for (const auto &[name, argument] : given) {
    if (isUnused(name))
      continue;
    Expected<uint32_t> index = findUserParameter(entry, name);
    if (!index)
      return toError(bundle::fail(HKC_ERROR_ARGUMENT, toString(index.takeError())));
    arguments[*index] = argument;
    if (argument.kind == HKC_TENSOR && argument.as.tensor.type == declaredType)
      arguments[*index].as.tensor.type = entry.parameters[*index].type;
  }
  bundle::Binding binding;
  HKC_RETURN_IF_ERROR(toError(bundle::bind(entry, arguments, binding)));
  HKC_LET(compiled, compileFor(instance, binding));
  return std::move(compiled.bytes);
}

Error driver::compileForViews(Request request, const Assignments &assignments, StringRef target,
                              const std::string &output) {
  HKC_RETURN_IF_ERROR(checkTarget(target));
  HKC_RETURN_IF_ERROR(claimOutput({output, "-o"}, FileFormat::Bundle));
  HKC_LET(session, Session::open(request.file));
  HKC_LET(info, session->findEntry(request.entry));
  request.servesAllSizes = true;
  NamedArguments views;
  Assignments scalars = assignments;
  for (const EntryInfo::Parameter &parameter : info.parameters) {
    if (!parameter.isTensor || !scalars.erase(parameter.name))
      continue;
    HKC_LET(view, parseView(parameter.name, assignments.at(parameter.name)));
    views[parameter.name] = hkcTensorArgument(view);
  }
  HKC_LET(bytes, compileForArguments(*session, std::move(request), views, target, scalars));
  return writeFiles({{output, bytes}});
}
