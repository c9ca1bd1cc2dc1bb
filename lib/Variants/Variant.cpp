// Joins the back end to the toolchain.

#include "hkc/Variants/Variant.h"

#include "Externs.h"
#include "hkc/Analysis/Fallbacks.h"
#include "hkc/Analysis/Grid.h"
#include "hkc/Analysis/Index.h"
#include "hkc/Dialect/Tile/Ranks.h"
#include "hkc/Host/Errors.h"
#include "hkc/Host/Files.h"
#include "hkc/Pipeline/Pipeline.h"
#include "hkc/Session/Signatures.h"
#include "hkc/Target/Names.h"
#include "hkc/Target/Target.h"
#include "hkc/Toolchain/Ptxas.h"
#include "hkc/Transforms/SplitLoop.h"
#include "hkc/Variants/Persistent.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/Path.h"

using namespace mlir;
using namespace hkc;
using namespace hkc::driver;
using llvm::Error;
using llvm::Expected;
using toolchain::Message;

std::vector<bundle::Facts> driver::bundleFacts(const Instance &instance, size_t kernel,
                                               size_t oddRows) {
  tile::KernelOp op = instance.kernels[kernel].op;
  Facts named = fastestFacts(op);
  // It runs wherever the kernel that it was split from has chosen it, and its temps are row-major.
  if (auto from = op->getAttrOfType<StringAttr>(kSplitFrom)) {
    named = fastestFacts(instance.expanded.get().lookupSymbol<tile::KernelOp>(from));
    for (const bundle::Parameter &parameter : instance.signatures.entries[kernel].parameters)
      if (parameter.isTensor())
        named.tensors.try_emplace(parameter.name,
                                  TensorFacts{int(parameter.shape.size()) - 1, true, true});
  }
  bundle::Facts fastest{.narrow = named.narrow}, large, general;
  for (const bundle::Parameter &parameter : instance.signatures.entries[kernel].parameters) {
    TensorFacts facts = named.tensors[parameter.name];
    fastest.tensors.push_back({facts.unitDim, facts.aligned, facts.small});
    large.tensors.push_back({facts.unitDim, facts.aligned, false});
    general.tensors.emplace_back();
  }
  if (instance.kernels[kernel].isDerived)
    return {fastest};
  std::vector<bundle::Facts> all{fastest, large};
  // Tensors whose rows are as long are unaligned together, and should slow no others.
  const std::vector<bundle::Parameter> &parameters = instance.signatures.entries[kernel].parameters;
  auto rowOf = [&](size_t index) {
    return fastest.tensors[index].aligned ? Kernel::shape(op.getBody()->getArgument(index))
                                                .getSizes()[fastest.tensors[index].unitDim]
                                          : Value();
  };
  llvm::SetVector<Value> rows;
  for (size_t index : llvm::seq(parameters.size()))
    if (Value row = rowOf(index); row && !constantOf(row) && rows.size() < oddRows)
      rows.insert(row);
  for (Value row : rows) {
    all.push_back(fastest);
    for (size_t index : llvm::seq(parameters.size()))
      all.back().tensors[index].aligned &= rowOf(index) != row;
  }
  all.push_back(general);
  all.erase(llvm::unique(all), all.end());
  return all;
}

Facts driver::factsByName(const bundle::Entry &entry, const bundle::Facts &facts) {
  Facts named{.narrow = facts.narrow};
  for (auto [parameter, tensor] : llvm::zip(entry.parameters, facts.tensors))
    if (parameter.isTensor())
      named.tensors[parameter.name] = {tensor.unitDim, tensor.aligned, tensor.small};
  return named;
}

namespace {

/// Reports Clang's messages about one emitted source.
class MessageReporter {
public:
  MessageReporter(const toolchain::Source &source, ArrayRef<Location> lines, Location fallback)
      : source(source), lines(lines), fallback(fallback) {}

  /// Whether the message points into source that the user wrote.
  bool isUsers(const Message &message) const {
    return message.line != 0 && message.line <= lines.size() &&
           isa<OpaqueLoc>(lines[message.line - 1]);
  }

  /// Whether Clang found fault with the user's own source, apart from how emitted code calls it.
  bool blamesUser(ArrayRef<Message> messages) const {
    return llvm::any_of(messages, [&](const Message &message) {
      return message.severity == Message::Severity::Error && isUsers(message);
    });
  }

  void reportUsers(ArrayRef<Message> messages) const {
    std::optional<InFlightDiagnostic> open;
    for (const Message &message : messages) {
      if (message.severity != Message::Severity::Note)
        open.reset();
      if (!isUsers(message))
        continue;
      if (message.severity == Message::Severity::Error)
        open.emplace(emitError(locate(message), message.text));
      else if (message.severity == Message::Severity::Warning)
        open.emplace(emitWarning(locate(message), message.text));
      else if (open)
        open->attachNote(locate(message)) << message.text;
    }
  }

  /// Anything else that Clang refuses is hkc's own fault.
  void reportInternal(ArrayRef<Message> messages) const {
    constexpr size_t mostNotes = 8;
    messages = messages.drop_while(
        [](const Message &message) { return message.severity != Message::Severity::Error; });
    InFlightDiagnostic error = emitError(locate(messages.front()))
                               << "Clang refused the code that hkc emitted for " << source.target;
    llvm::SmallString<128> model;
    llvm::sys::path::system_temp_directory(/*erasedOnReboot=*/true, model);
    llvm::sys::path::append(model, "hkc-%%%%%%" + llvm::sys::path::extension(source.name));
    std::string saved =
        llvm::expectedToOptional(writeNewFile(model, source.text)).value_or(source.name);
    SmallVector<StringRef> texts;
    StringRef(source.text).split(texts, '\n');
    for (const Message &message : messages.take_front(mostNotes)) {
      std::string note = message.text;
      if (message.line != 0 && message.line <= texts.size())
        note = llvm::formatv("{0}:{1}:{2}: {3}\n{4}", saved, message.line, message.column, note,
                             texts[message.line - 1]);
      error.attachNote(UnknownLoc::get(fallback.getContext())) << note;
    }
    error.attachNote(UnknownLoc::get(fallback.getContext()))
        << "please report this, with the emitted source, " << saved;
  }

private:
  Location locate(const Message &message) const {
    if (message.line == 0 || message.line > source.origins.size() ||
        source.origins[message.line - 1].line == 0)
      return fallback;
    const toolchain::Position &origin = source.origins[message.line - 1];
    return FileLineColLoc::get(fallback.getContext(), origin.file, origin.line,
                               origin.column + (isUsers(message) ? message.column - 1 : 0));
  }

  const toolchain::Source &source;
  ArrayRef<Location> lines;
  Location fallback;
};

} // namespace

Expected<toolchain::Compilation> driver::compileSource(const Instance &instance, StringRef text,
                                                       StringRef flags,
                                                       ArrayRef<Location> knownLines) {
  ModuleOp module = instance.expanded.get();
  const std::string &target = instance.signatures.name;
  std::vector<Location> lines = knownLines;
  lines.resize(text.count('\n') + 1, UnknownLoc::get(module.getContext()));
  locateExterns(module, target, text, lines);

  toolchain::Source source{.target = target,
                           .name = isAmd(target) ? "emitted.hip" : "emitted.cu",
                           .text = text.str(),
                           .flags = flags.str()};
  for (Location line : lines) {
    toolchain::Position &origin = source.origins.emplace_back();
    if (auto place = line->findInstanceOf<FileLineColLoc>())
      origin = {place.getFilename().str(), place.getLine(), place.getColumn()};
  }
  toolchain::Compilation result = toolchain::compile(source);

  MessageReporter reporter(source, lines, module.lookupSymbol(instance.entry().name)->getLoc());
  reporter.reportUsers(result.messages);
  if (reporter.blamesUser(result.messages) || failed(checkExterns(module, target, text, result)))
    return reported();
  if (!result.assembly) {
    reporter.reportInternal(result.messages);
    return reported();
  }
  return result;
}

Expected<std::string> driver::loadableCode(StringRef target, StringRef assembly) {
  return isAmd(target) ? toolchain::link(target, assembly) : assembly.str();
}

/// Whether the launcher lays the argument out as the compiled kernel reads it.
static bool agrees(const KernelArgument &argument, Type type, const toolchain::CType &actual) {
  constexpr unsigned tensorMapBytes = 128, tensorMapAlignment = 64;
  auto isPlain = [&](unsigned bytes) {
    return actual.kind != toolchain::CType::Kind::Other && actual.bytes == bytes;
  };
  switch (argument.kind) {
  case KernelArgument::Kind::Pointer:
  case KernelArgument::Kind::World:
    return actual.kind == toolchain::CType::Kind::Pointer;
  case KernelArgument::Kind::Stride:
  case KernelArgument::Kind::Duties:
  case KernelArgument::Kind::Bound:
    return isPlain(sizeof(int64_t));
  case KernelArgument::Kind::Workgroups:
    return isPlain(sizeof(uint32_t));
  case KernelArgument::Kind::Value:
    return isPlain(llvm::divideCeil(bundle::typeBits(runtimeTypeOf(type)), 8));
  case KernelArgument::Kind::TensorMap:
    return actual.bytes == tensorMapBytes && actual.alignment == tensorMapAlignment;
  }
  llvm_unreachable("every kind is handled");
}

static Expected<std::vector<bundle::LaunchArgument>>
launchArguments(tile::KernelOp kernel, const bundle::Entry &entry, const LoweredKernel &lowered,
                const toolchain::Compilation &parsed) {
  auto mismatch = [&](const Twine &what) {
    emitError(kernel.getLoc()) << "the emitted kernel and its launch disagree on " << what
                               << "; please report this";
    return reported();
  };
  auto function = parsed.functions.find(lowered.symbol);
  if (function == parsed.functions.end())
    return mismatch("its name");
  if (function->second.parameters.size() != lowered.arguments.size())
    return mismatch("the number of arguments");

  std::vector<bundle::LaunchArgument> arguments;
  for (auto [argument, actual] : llvm::zip(lowered.arguments, function->second.parameters)) {
    std::optional<uint32_t> index = entry.findParameter(argument.parameter);
    Type type = index ? kernel.getBody()->getArgument(*index).getType() : Type();
    if ((!index && !argument.parameter.empty()) || !agrees(argument, type, actual))
      return mismatch("argument " + Twine(arguments.size()) + " (" + actual.spelling + ")");
    static_assert(int(KernelArgument::Kind::Bound) == int(bundle::LaunchArgument::Kind::Bound));
    arguments.push_back({bundle::LaunchArgument::Kind(argument.kind), index.value_or(0),
                         argument.dim, argument.mapDims, argument.box, argument.swizzleBytes});
  }
  return arguments;
}

/// When a case's variant is taken, and for a split loop, all that it does.
static bundle::Variant conditionsOf(const Instance &instance, const VariantChoice &choice) {
  const ScheduleCase &own = instance.kernels[choice.kernel].cases[choice.scheduleCase];
  bundle::Variant variant{.facts = choice.facts, .threads = 1, .call = own.call};
  if (own.condition)
    variant.conditions.push_back(*own.condition);
  if (own.isAdded && instance.signatures.entries[choice.kernel].chooser)
    variant.choice = choice.scheduleCase;
  return variant;
}

/// A range as long as a grid with roles has use for workgroups. Once the largest role has one for
/// each of its points, and all units have as many, further ones would only be idle.
static bundle::GridRange workgroupsForRoles(ArrayRef<bundle::GridRange> grid,
                                            ArrayRef<int64_t> shares, int64_t units) {
  using bundle::Expr, bundle::Op;
  auto apply = [](Op op, const Expr &a, const Expr &b) { return Expr::apply(op, HKC_I64, {a, b}); };
  auto by = [&](Op op, const Expr &a, int64_t b) { return apply(op, a, Expr::constant(b)); };
  Expr points = Expr::constant(1);
  for (const bundle::GridRange &range : grid.drop_front()) {
    Expr length = by(Op::Max, apply(Op::Sub, range.upper, range.lower), 0);
    points = apply(Op::Mul, points, apply(Op::Cdiv, length, by(Op::Max, range.step, 1)));
  }
  Expr needed = by(Op::Cdiv, by(Op::Mul, points, llvm::sum_of(shares)), *llvm::max_element(shares));
  Expr even = by(Op::Mul, by(Op::Cdiv, needed, units), units);
  return {Expr::constant(0), apply(Op::Min, even, by(Op::Mul, points, std::ssize(shares))),
          Expr::constant(1)};
}

Expected<bundle::Variant> driver::describeVariant(const Instance &instance,
                                                  const VariantChoice &choice,
                                                  const LoweredKernel &lowered) {
  const Instance::Kernel &kernel = instance.kernels[choice.kernel];
  bundle::Variant variant = conditionsOf(instance, choice);
  variant.symbol = lowered.symbol;
  variant.threads = lowered.threads;
  variant.dynamicSharedBytes = lowered.dynamicSharedBytes;
  variant.loops = lowered.loops;
  variant.workgroupsPerUnit = lowered.workgroupsPerUnit;
  variant.schedule = lowered.schedule;
  variant.residency = lowered.pointsResident ? bundle::Residency::Points
                      : lowered.resident     ? bundle::Residency::Workgroups
                                             : bundle::Residency::Any;
  variant.roles = lowered.roles;
  variant.reachesPeers = lowered.reachesPeers;
  for (const auto &[axis, size] : lowered.tileSizes)
    variant.tileSizes.push_back({axis, size});
  tile::GridOp grid = gridOf(kernel.formOf(choice.scheduleCase));
  for (auto [from, to, by] : llvm::zip(grid.getLower(), grid.getUpper(), grid.getSteps())) {
    HKC_LET(lower, hostExpression(from, lowered.tileSizes));
    HKC_LET(upper, hostExpression(to, lowered.tileSizes));
    HKC_LET(step, hostExpression(by, lowered.tileSizes));
    variant.grid.push_back({lower, upper, step});
  }
  ArrayRef<int64_t> shares = sharesOf(grid, cast<ScheduleAttr>(lowered.settled).getGrid());
  bool readsBounds = llvm::any_of(lowered.arguments, [](const KernelArgument &argument) {
    return argument.kind == KernelArgument::Kind::Bound;
  });
  if (!shares.empty() && !readsBounds && !lowered.pointsResident)
    variant.grid = {workgroupsForRoles(variant.grid, shares,
                                       findTarget(instance.signatures.name)->computeUnits)};
  return variant;
}

/// Everything but `variant.code`, since linking is wasted on code that is then passed over.
static Expected<CompiledVariant>
compileLowered(const Instance &instance, const VariantChoice &choice, LoweredKernel lowered) {
  HKC_LET(parsed, compileSource(instance, lowered.source, lowered.flags, lowered.lines));
  HKC_LET(variant, describeVariant(instance, choice, lowered));
  HKC_RETURN_IF_ERROR(launchArguments(instance.kernels[choice.kernel].op,
                                      instance.signatures.entries[choice.kernel], lowered, parsed)
                          .moveInto(variant.arguments));
  std::string assembly = std::move(parsed.assembly).value_or("");
  toolchain::Audit audit = toolchain::audit(instance.signatures.name, assembly);
  return CompiledVariant{choice, std::move(lowered), std::move(assembly), std::move(audit),
                         std::move(variant)};
}

/// As if all the code ran equally often. A spill costs a store and a load.
static double overallSpillShare(const toolchain::Audit &audit) {
  return 2.0 * audit.vgprSpills / std::max(audit.instructions, 1);
}

/// For PTX, which does not show where spills lie. If hot loops are most of the code, in one of
/// them.
static double likelySpillShare(const toolchain::Audit &audit) {
  int hot = 0, shortest = audit.instructions;
  for (const toolchain::LoopCounts &loop : audit.loops) {
    hot += loop.instructions;
    shortest = std::min(shortest, loop.instructions);
  }
  return 2 * hot > audit.instructions ? 2.0 * audit.vgprSpills / std::max(shortest, 1)
                                      : overallSpillShare(audit);
}

double driver::spillShare(const toolchain::Audit &audit) {
  double share = audit.loops.empty() ? overallSpillShare(audit) : 0;
  if (audit.vgprSpills > 0)
    for (const toolchain::LoopCounts &loop : audit.loops)
      share = std::max(share, double(loop.scratch) / std::max(loop.instructions, 1));
  return share;
}

Expected<CompiledVariant> driver::compileVariant(const Instance &instance,
                                                 const VariantChoice &choice) {
  const Instance::Kernel &original = instance.kernels[choice.kernel];
  if (original.cases[choice.scheduleCase].call)
    return CompiledVariant{.choice = choice, .variant = conditionsOf(instance, choice)};
  OwningOpRef<ModuleOp> module = isolate(original.formOf(choice.scheduleCase));
  auto kernel = cast<tile::KernelOp>(module->getBody()->back());
  kernel.setSymName(tile::KernelOp(original.op).getSymName());
  applyCase(kernel, original.cases[choice.scheduleCase]);
  LoweringOptions options{.target = instance.signatures.name,
                          .facts =
                              factsByName(instance.signatures.entries[choice.kernel], choice.facts),
                          .hooks = instance.hooks};
  FailureOr<std::string> externs = externSource(kernel, options.target);
  if (failed(externs))
    return reported();
  options.externSource = *externs;

  FailureOr<LoweredKernel> lowered = lowerKernel(kernel, options);
  if (failed(lowered))
    return reported();
  std::string schedule = lowered->schedule;
  HKC_LET(best, compileLowered(instance, choice, std::move(*lowered)));
  best.options = options;

  // PTX does not show its spills. Where no cost model has chosen the tiles, ptxas is asked.
  bool assembles =
      !isAmd(options.target) && !findTarget(options.target)->speeds && toolchain::findPtxas();
  auto measure = [&](CompiledVariant &compiled) {
    if (!assembles)
      return spillShare(compiled.audit);
    compiled.variant.cubin = llvm::expectedToOptional(
        toolchain::addPtxasFigures(options.target, compiled.assembly, compiled.audit));
    return likelySpillShare(compiled.audit);
  };
  double least = measure(best);
  while (least > heavySpills && ++options.shrink <= mostRetries) {
    // The first attempt has said all that concerns the user.
    ScopedDiagnosticHandler silence(kernel.getContext(), [](Diagnostic &) {});
    FailureOr<LoweredKernel> smaller = lowerKernel(kernel, options);
    if (failed(smaller) || smaller->schedule == schedule)
      break;
    schedule = smaller->schedule;
    auto retried = llvm::expectedToOptional(compileLowered(instance, choice, std::move(*smaller)));
    if (double share = retried ? measure(*retried) : least; share < least) {
      least = share;
      best = std::move(*retried);
      best.options = options;
    }
  }
  HKC_RETURN_IF_ERROR(loadableCode(options.target, best.assembly).moveInto(best.variant.code));
  return std::move(best);
}

void driver::reportFallbacks(const Instance &instance, const CompiledVariant &compiled) {
  const Instance::Kernel &original = instance.kernels[compiled.choice.kernel];
  OwningOpRef<ModuleOp> module = isolate(original.op);
  auto kernel = cast<tile::KernelOp>(module->getBody()->back());
  applyCase(kernel, original.cases[compiled.choice.scheduleCase]);
  assume(kernel, compiled.options.facts);
  kernel->setAttr(kSchedule, compiled.lowered.settled);
  if (succeeded(runPipeline(*module, {.target = {compiled.options.target},
                                      .startAfter = "tile-expand",
                                      .stopAfter = "hkc-read-directives"})))
    hkc::reportFallbacks(kernel,
                         llvm::any_of(original.cases, [](auto &own) { return bool(own.call); }));
}

Error driver::reportSpills(const Instance &instance, const CompiledVariant &compiled,
                           bool asError) {
  const toolchain::Audit &audit = compiled.audit;
  // A few spills outside the hot loops are not worth a warning. PTX does not show where they lie.
  bool matters = audit.loops.empty() || !isAmd(instance.signatures.name)
                     ? overallSpillShare(audit) > heavySpills
                     : spillShare(audit) > 0;
  if (audit.vgprSpills == 0 || !(asError || matters))
    return Error::success();
  const std::string &name = instance.signatures.entries[compiled.choice.kernel].name;
  Location place = instance.expanded.get().lookupSymbol(name)->getLoc();
  InFlightDiagnostic message = asError ? emitError(place) : emitWarning(place);
  message << "this kernel spills " << audit.vgprSpills << " registers on "
          << instance.signatures.name << ": a lane needs more than the "
          << audit.vgprs + audit.agprs << " that it has with " << compiled.lowered.threads
          << " threads to a workgroup";
  Location nowhere = UnknownLoc::get(place.getContext());
  for (const toolchain::LoopCounts &loop : audit.loops)
    if (loop.scratch > 0 && loop.position.line != 0)
      message.attachNote(nowhere) << "the loop at " << loop.position.file << ":"
                                  << loop.position.line << " moves spilled registers "
                                  << loop.scratch << " times in each trip";
  message.attachNote(nowhere) << "a smaller tile needs fewer; '--emit schedule' shows the sizes";
  return asError ? reported() : Error::success();
}
