// Gives `.tile` source and the tile dialect's own text one interface.

#include "hkc/Session/Session.h"

#include "ShortCases.h"
#include "hkc/Conversion/LinalgToTile.h"
#include "hkc/Dialect/Tile/Numbers.h"
#include "hkc/Host/Errors.h"
#include "hkc/Host/Files.h"
#include "hkc/Pipeline/Pipeline.h"
#include "hkc/Session/Signatures.h"
#include "hkc/Support/Text.h"
#include "hkc/Target/Names.h"
#include "hkc/Target/Target.h"

#include "mlir/IR/Verifier.h"
#include "mlir/Parser/Parser.h"
#include "llvm/ADT/StringExtras.h"

using namespace mlir;
using namespace hkc;
using namespace hkc::driver;
using llvm::Error;
using llvm::Expected;

static constexpr llvm::StringLiteral entryAttribute = "tile.entry";

Error driver::checkTarget(StringRef target) {
  if (findTarget(target))
    return Error::success();
  return usageError("unknown target '" + target + "'; the targets are " +
                    llvm::join(targetNames(), ", "));
}

Session::Session(Listener listener)
    : mlirContext(MLIRContext::Threading::DISABLED),
      handler(&mlirContext, [this, listener = std::move(listener)](Diagnostic &diagnostic) {
        listener(describeDiagnostic(sources, diagnostic));
      }) {
  mlirContext.loadDialect<tile::TileDialect>();
  mlirContext.printOpOnDiagnostic(false);
}

Session::~Session() = default;

static constexpr int mostNesting = 256;
/// It may hold a model's weights.
static constexpr uint64_t mostIrBytes = uint64_t(2) << 30;

/// MLIR's parser recurses without limit.
static bool nestsTooDeeply(StringRef ir) {
  int depth = 0;
  for (size_t i = 0; i < ir.size() && depth <= mostNesting; ++i) {
    if (ir.substr(i).starts_with("//"))
      i = std::min(ir.find('\n', i), ir.size());
    else if (ir.substr(i).starts_with("->"))
      ++i;
    else if (ir[i] == '"')
      for (++i; i < ir.size() && ir[i] != '"'; ++i)
        i += ir[i] == '\\';
    else
      depth = std::max(0, depth + StringRef("([{<").contains(ir[i]) -
                              StringRef(")]}>").contains(ir[i]));
  }
  return depth > mostNesting;
}

/// The pass only remarks on a function that it cannot convert.
static LogicalResult convertLinalg(ModuleOp module) {
  std::optional<std::pair<Location, std::string>> refusal;
  {
    ScopedDiagnosticHandler keep(module.getContext(), [&](Diagnostic &diagnostic) {
      if (!refusal)
        refusal.emplace(diagnostic.getLocation(), diagnostic.str());
    });
    PassManager passes(module.getContext());
    passes.addPass(createConvertLinalgToTilePass());
    (void)passes.run(module);
  }
  return refusal ? emitError(refusal->first, refusal->second) : success();
}

Expected<std::unique_ptr<Session>> Session::open(StringRef path) {
  HKC_LET(session,
          read(path, {}, [](const SourceMessage &message) { llvm::errs() << message.rendered; }));
  HKC_RETURN_IF_ERROR(noteInput({path.str(), "the source"}));
  for (const std::string &import : session->imports())
    HKC_RETURN_IF_ERROR(noteInput({import, "an import"}));
  return std::move(session);
}

Expected<std::unique_ptr<Session>> Session::read(StringRef path, Snapshot snapshot,
                                                 Listener listener) {
  if (path.ends_with_insensitive(".hkb"))
    return usageError("'" + path + "' is a bundle, which is already compiled; give its source");
  HKC_LET(buffer, snapshot.identities.contains(path.str())
                      ? llvm::MemoryBuffer::getMemBufferCopy(
                            snapshot.contents[snapshot.identities[path.str()]], path)
                      : readFile(path, path.ends_with_insensitive(".mlir") ? mostIrBytes
                                                                           : mostSourceBytes));
  std::unique_ptr<Session> session(new Session(std::move(listener)));
  session->path = path.str();
  session->files = std::move(snapshot);
  if (!path.ends_with_insensitive(".mlir")) {
    session->unit = SourceUnit::parse(std::move(buffer), session->sources, session->mlirContext,
                                      &session->files);
    if (!session->unit)
      return reported();
    return std::move(session);
  }
  session->files = {{{path.str(), path.str()}}, {{path.str(), buffer->getBuffer().str()}}};
  std::string text = decodeText(buffer->getBuffer());
  session->sources.AddNewSourceBuffer(llvm::MemoryBuffer::getMemBufferCopy(text, path), {});
  if (nestsTooDeeply(text))
    return fault("cannot read '" + path + "': it is nested more than " + Twine(mostNesting) +
                 " deep");
  DialectRegistry upstream;
  registerLinalgInputDialects(upstream);
  session->mlirContext.appendDialectRegistry(upstream);
  session->ir = parseSourceFile<ModuleOp>(session->sources, &session->mlirContext);
  if (!session->ir || failed(convertLinalg(*session->ir)) || failed(tile::verifyForm(*session->ir)))
    return reported();
  return std::move(session);
}

std::vector<EntryInfo> Session::entries() const {
  if (unit)
    return unit->entries();
  std::vector<EntryInfo> found;
  for (Operation &op : *ir.get().getBody()) {
    if (!isa<tile::KernelOp, tile::ProgramOp>(op))
      continue;
    EntryInfo &info = found.emplace_back();
    info.name = SymbolTable::getSymbolName(&op).str();
    info.isProgram = isa<tile::ProgramOp>(op);
    for (auto [parameter, argument] :
         llvm::zip(tile::parametersOf(&op), op.getRegion(0).getArguments())) {
      auto tensor = dyn_cast<tile::TensorType>(argument.getType());
      tile::Role role = parameter.getRole();
      if (role == tile::Role::Size)
        info.sizes.push_back(parameter.getName().str());
      else
        info.parameters.push_back(
            {.name = parameter.getName().str(),
             .isTensor = role != tile::Role::Scalar,
             .isRead = role == tile::Role::In || role == tile::Role::Inout,
             .isWritten = role == tile::Role::Out || role == tile::Role::Inout,
             .type = tile::spellingOf(tile::formatOf(argument.getType())),
             .rank = tensor ? int(tensor.getRank()) : 0,
             .hasDefault = bool(parameter.getDefaultValue())});
    }
  }
  return found;
}

Expected<EntryInfo> Session::findEntry(StringRef name) {
  if (unit) {
    if (std::optional<EntryInfo> info = unit->findEntry(name))
      return *info;
    return reported();
  }
  if (auto named = ir.get()->getAttrOfType<StringAttr>(entryAttribute); named && name.empty())
    name = named;
  std::vector<EntryInfo> all = entries(), matches;
  bool hasProgram = llvm::any_of(all, [](const EntryInfo &info) { return info.isProgram; });
  llvm::copy_if(all, std::back_inserter(matches), [&](const EntryInfo &info) {
    return name.empty() ? info.isProgram == hasProgram : info.name == name;
  });
  if (matches.size() == 1)
    return matches.front();
  if (all.empty())
    return fault("'" + path + "' holds no tile.kernel, no tile.program and no function on tensors");
  return fault("'" + path + "' holds " +
               llvm::join(llvm::map_range(all, [](auto &info) { return info.name; }), ", ") +
               "; name one of them with --kernel");
}

std::vector<std::string> Session::imports() const {
  return unit ? unit->imports() : std::vector<std::string>();
}

Expected<Defines> Session::inferDefines(const Request &request,
                                        const std::map<std::string, Shape> &shapes) const {
  if (!unit)
    return request.defines;
  if (auto defines =
          unit->inferDefines({.entry = request.entry, .defines = request.defines}, shapes))
    return *defines;
  return reported();
}

/// Turns a size of the entry into a constant.
static Error pinSize(Operation *entry, StringRef name, int64_t value) {
  SmallVector<Attribute> parameters = llvm::to_vector_of<Attribute>(tile::parametersOf(entry));
  auto *found = llvm::find_if(parameters, [&](Attribute attribute) {
    auto parameter = cast<tile::ParameterAttr>(attribute);
    return parameter.getName() == name && parameter.getRole() == tile::Role::Size;
  });
  if (found == parameters.end())
    return fault("'" + SymbolTable::getSymbolName(entry).getValue() + "' has no size '" + name +
                 "'");
  if (value < 0)
    return fault("the size '" + name + "' cannot be negative");
  Block &body = entry->getRegion(0).front();
  BlockArgument size = body.getArgument(found - parameters.begin());
  auto builder = OpBuilder::atBlockBegin(&body);
  size.replaceAllUsesWith(tile::createInteger(builder, size.getLoc(), value));
  body.eraseArgument(size.getArgNumber());
  parameters.erase(found);
  entry->setAttr("parameters", builder.getArrayAttr(parameters));
  return Error::success();
}

/// What the front end's `generate` does, for IR.
Expected<OwningOpRef<ModuleOp>> Session::specializeIr(const Request &request) {
  HKC_LET(info, findEntry(request.entry));
  OwningOpRef<ModuleOp> module = ir->clone();
  Operation *entry = module->lookupSymbol(info.name);
  module.get()->setAttr(entryAttribute, SymbolTable::getSymbolName(entry));
  llvm::SmallPtrSet<Operation *, 8> used{entry};
  entry->walk([&](tile::CallOp call) { used.insert(module->lookupSymbol(call.getCallee())); });
  for (Operation &op : llvm::make_early_inc_range(*module->getBody()))
    if (isa<tile::KernelOp, tile::ProgramOp>(op) && !used.contains(&op))
      op.erase();
  for (const auto &[name, value] : request.defines)
    HKC_RETURN_IF_ERROR(pinSize(entry, name, value));
  return std::move(module);
}

Expected<OwningOpRef<ModuleOp>> Session::generate(const Request &request, StringRef target) {
  // A card may be of a kind that hkc has no target for.
  if (!target.empty() && !findTarget(target))
    return fault(toString(checkTarget(target)));
  OwningOpRef<ModuleOp> module;
  if (unit)
    module = unit->generate({.entry = request.entry,
                             .defines = request.defines,
                             .f8IsFnuz = !target.empty() && findTarget(target)->f8IsFnuz,
                             .schedule = request.keepsFileSchedule ? request.schedule : ""});
  else
    HKC_RETURN_IF_ERROR(specializeIr(request).moveInto(module));
  if (!module)
    return reported();
  if (!request.keepsFileSchedule)
    for (auto kernel : module->getOps<tile::KernelOp>()) {
      kernel.setScheduleAttr(ArrayAttr::get(&mlirContext, {}));
      applyCase(kernel, {});
    }
  if ((!unit || !request.keepsFileSchedule) &&
      failed(applySchedule(*module, request.schedule, sources)))
    return reported();
  return std::move(module);
}

Error driver::expand(Instance &instance, StringRef entry, StringRef target) {
  instance.expanded = instance.module->clone();
  if (!target.empty()) {
    PipelineOptions options{.target = {target.str()}, .hooks = instance.hooks};
    auto runThrough = [&](std::string pass) {
      options.startAfter = std::exchange(options.stopAfter, std::move(pass));
      return failed(runPipeline(*instance.expanded, options)) ? reported() : Error::success();
    };
    HKC_RETURN_IF_ERROR(runThrough("tile-fuse"));
    OwningOpRef<ModuleOp> formulas = instance.expanded->clone();
    HKC_RETURN_IF_ERROR(runThrough("tile-derive-loops"));
    HKC_RETURN_IF_ERROR(findShortCases(instance, *formulas, *findTarget(target)));
    HKC_RETURN_IF_ERROR(runThrough("tile-expand"));
  }
  instance.signatures.name = target.str();
  return addSignatures(instance.expanded->lookupSymbol(entry), instance);
}

Expected<Instance> Session::instantiate(const Request &request, StringRef target) {
  Instance instance;
  HKC_RETURN_IF_ERROR(generate(request, target).moveInto(instance.module));
  instance.hooks = request.hooks;
  instance.mostCases = request.mostCases;
  instance.servesAllSizes = request.servesAllSizes;
  HKC_RETURN_IF_ERROR(
      expand(instance, instance.module.get()->getAttrOfType<StringAttr>(entryAttribute), target));
  for (const auto &[defined, value] : request.defines)
    instance.signatures.entries.back().constants.push_back({defined, value});
  return instance;
}
