// Compiles a file ahead of time, to each kind of output.

#include "hkc/Driver/Compile.h"

#include "hkc/Bundle/Header.h"
#include "hkc/Driver/Rewritten.h"
#include "hkc/Host/Errors.h"
#include "hkc/Host/Tuning.h"
#include "hkc/Support/Words.h"
#include "hkc/Target/Names.h"
#include "hkc/Toolchain/Ptxas.h"
#include "hkc/Variants/Cubins.h"
#include "hkc/Variants/Persistent.h"
#include "hkc/Variants/Report.h"

#include "llvm/ADT/SetVector.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/Path.h"

using namespace llvm;
using namespace hkc;
using namespace hkc::driver;

namespace {

enum class Emit : uint8_t {
  Tile,
  Gradient,
  Mlir,
  Hip,
  Cuda,
  Assembly,
  Object,
  Bundle,
  Header,
  Schedule
};

struct EmitKind {
  Emit emit;
  StringLiteral name, ending;
  FileFormat format;
};
constexpr EmitKind emitKinds[] = {{Emit::Tile, "tile", "", FileFormat::Unknown},
                                  {Emit::Gradient, "gradient", "", FileFormat::Unknown},
                                  {Emit::Mlir, "mlir", ".mlir", FileFormat::Mlir},
                                  {Emit::Hip, "hip", ".hip", FileFormat::DeviceSource},
                                  {Emit::Cuda, "cuda", ".cu", FileFormat::DeviceSource},
                                  {Emit::Assembly, "asm", ".s", FileFormat::Assembly},
                                  {Emit::Assembly, "asm", ".ptx", FileFormat::Assembly},
                                  {Emit::Object, "object", ".hsaco", FileFormat::Elf},
                                  {Emit::Bundle, "bundle", ".hkb", FileFormat::Bundle},
                                  {Emit::Header, "header", ".h", FileFormat::Header},
                                  {Emit::Schedule, "schedule", "", FileFormat::Schedule}};

bool toStandardOutput(const CompileRequest &request) {
  return request.output.empty() || request.output == "-";
}

Expected<Emit> chooseEmit(const CompileRequest &request) {
  bool amd = request.targets.empty() || isAmd(request.targets.front());
  if (request.emit.empty() && toStandardOutput(request))
    return amd ? Emit::Hip : Emit::Cuda;
  StringRef ending = sys::path::extension(request.output);
  const EmitKind *kind = find_if(emitKinds, [&](const EmitKind &candidate) {
    return request.emit.empty() ? !ending.empty() && ending.equals_insensitive(candidate.ending)
                                : request.emit == candidate.name;
  });
  constexpr StringLiteral kinds =
      "tile, gradient, mlir, hip, cuda, asm, object, bundle, header or schedule";
  if (kind == std::end(emitKinds) && request.emit.empty())
    return usageError("the name '" + request.output + "' does not say what to write; add --emit " +
                      kinds);
  if (kind == std::end(emitKinds))
    return usageError("unknown --emit '" + request.emit + "'; it takes " + kinds);

  StringRef implied = request.emit.empty() ? kind->ending : "";
  bool needsAmd = kind->emit == Emit::Hip || implied == ".hsaco";
  bool needsNvidia = kind->emit == Emit::Cuda || implied == ".ptx";
  if (!request.targets.empty() && (amd ? needsNvidia : needsAmd))
    return usageError(formatv("{0} is compiled through {1}, so there is no '{2}' for it",
                              request.targets.front(), amd ? "HIP" : "CUDA",
                              implied.empty() ? StringRef(kind->name) : implied));
  return kind->emit;
}

Error checkRequest(const CompileRequest &request, Emit emit) {
  if (request.targets.empty() && emit > Emit::Mlir)
    return usageError("name a target: --target " + listOf(targetNames()));
  for (const std::string &target : request.targets)
    HKC_RETURN_IF_ERROR(checkTarget(target));
  if (!request.wanted.empty() && emit != Emit::Gradient)
    return usageError("--wrt goes with --emit gradient");
  bool several = request.targets.size() > 1 || request.entries.size() > 1 || request.allEntries;
  if (several && !is_contained({Emit::Bundle, Emit::Header, Emit::Schedule}, emit))
    return usageError("only a bundle, a header or a schedule can hold several targets or kernels");
  return Error::success();
}

Error claimOutputs(const CompileRequest &request, Emit emit) {
  if (toStandardOutput(request) && !request.dependencyFile.empty())
    return usageError("--depfile needs -o");
  if (toStandardOutput(request) && (emit == Emit::Bundle || emit == Emit::Object) &&
      outs().is_displayed())
    return usageError("this output is not text; name a file with -o");
  FileFormat format = find_if(emitKinds, [&](auto &kind) { return kind.emit == emit; })->format;
  if (emit == Emit::Object && !isAmd(request.targets.front()))
    format = FileFormat::Assembly;
  HKC_RETURN_IF_ERROR(claimOutput({request.output, "-o"}, format));
  return claimOutput({request.dependencyFile, "--depfile"}, FileFormat::Depfile);
}

bool hasInteger(const EntryInfo &info, StringRef name) {
  return is_contained(info.sizes, name) ||
         any_of(info.generics, [&](const auto &generic) { return generic.name == name; });
}

/// One request for each entry, with the defines that concern it.
Expected<std::vector<Request>> chooseEntries(Session &session, const CompileRequest &request) {
  std::vector<EntryInfo> infos;
  if (request.allEntries) {
    infos = session.entries();
    erase_if(infos, [](const EntryInfo &info) { return info.isImported; });
    // A kernel whose integers only a program supplies is that program's part.
    if (any_of(infos, [](const EntryInfo &info) { return info.isProgram; }))
      erase_if(infos, [&](const EntryInfo &info) {
        return !info.isProgram && any_of(info.generics, [&](const auto &generic) {
          return !generic.hasDefault && !request.source.defines.contains(generic.name);
        });
      });
  }
  for (const std::string &name : request.entries)
    if (none_of(infos, [&](const EntryInfo &info) { return info.name == name; }))
      HKC_RETURN_IF_ERROR(session.findEntry(name).moveInto(infos.emplace_back()));
  if (infos.empty())
    HKC_RETURN_IF_ERROR(session.findEntry("").moveInto(infos.emplace_back()));

  std::vector<Request> requests;
  for (const EntryInfo &info : infos) {
    Request &one = requests.emplace_back(request.source);
    one.entry = info.name;
    // A name that no entry has stays, to be refused.
    std::erase_if(one.defines, [&](const auto &define) {
      return !hasInteger(info, define.first) &&
             any_of(infos, [&](const EntryInfo &other) { return hasInteger(other, define.first); });
    });
  }
  return requests;
}

std::string dependencyRule(const CompileRequest &request, const Session &session) {
  auto escape = [](StringRef path) {
    SmallString<128> absolute(path);
    (void)sys::fs::make_absolute(absolute);
    std::string escaped;
    for (char c : absolute) {
      if (c == ' ' || c == '#' || c == '$')
        escaped += c == '$' ? '$' : '\\';
      escaped += c;
    }
    return escaped;
  };
  std::string rule = escape(request.output) + ": " + escape(request.source.file);
  for (const std::string &path : session.imports())
    rule += " \\\n  " + escape(path);
  return rule + "\n";
}

class Compiler {
public:
  Compiler(const CompileRequest &request, Emit emit) : request(request), emit(emit) {
    manifest.producer = std::string("hkc ") + hkcVersion();
  }

  Error addEntries(Session &session) {
    HKC_LET(entries, chooseEntries(session, request));
    SetVector<StringRef> targets(request.targets.begin(), request.targets.end());
    if (targets.empty())
      targets.insert("");
    for (StringRef target : targets)
      for (Request &entry : entries) {
        if (emit < Emit::Mlir) {
          HKC_RETURN_IF_ERROR((emit == Emit::Tile
                                   ? printRewritten(session, entry, target)
                                   : printGradient(session, entry, target, request.wanted))
                                  .moveInto(text));
          continue;
        }
        entry.mostCases = emit == Emit::Bundle || emit == Emit::Header ? kCasesAheadOfTime : 0;
        HKC_LET(instance, session.instantiate(entry, target));
        HKC_RETURN_IF_ERROR(add(instance));
      }
    return Error::success();
  }

  Error add(const Instance &instance) {
    if (emit == Emit::Mlir) {
      raw_string_ostream(text) << instance.module.get() << '\n';
      if (!request.report)
        return Error::success();
    }
    HKC_LET(persistent, isPersistent(instance));
    if (persistent)
      return addPersistent(instance);
    bundle::Target compiled = instance.signatures;
    std::vector<CompiledVariant> fastest;
    for (auto [index, kernel] : enumerate(instance.kernels))
      for (size_t which = 0; kernel.op && which < kernel.cases.size(); ++which)
        HKC_RETURN_IF_ERROR(
            compileCase(instance, {index, which}, compiled.entries[index], fastest));
    append(std::move(compiled));
    return print(instance, fastest);
  }

  Expected<std::string> output() {
    if (emit != Emit::Bundle && emit != Emit::Header)
      return text;
    addCubins(manifest);
    std::string bytes;
    HKC_RETURN_IF_ERROR(toError(bundle::writeBundle(manifest, bytes)));
    if (emit == Emit::Bundle)
      return bytes;
    return bundle::emitHeader(
        manifest, bytes,
        sys::path::stem(toStandardOutput(request) ? request.source.file : request.output));
  }

  std::string report() const {
    if (!request.reportAsJson)
      return reportText;
    return formatv("{0:2}\n",
                   json::Value(json::Object{{"version", 1}, {"kernels", json::Array(reports)}}));
  }

private:
  /// Whether the output holds a case's variant of this rank. A case that the compiler added is only
  /// a shortcut; what it does not take falls through.
  bool isWanted(const Instance::Kernel &kernel, size_t number, size_t rank) const {
    const ScheduleCase &which = kernel.cases[number];
    if (emit == Emit::Bundle || emit == Emit::Header)
      return !which.isAdded || rank == 0;
    return !which.isAdded && !kernel.isDerived && rank == 0;
  }

  Error checkSpills(const Instance &instance, CompiledVariant &compiled) const {
    const std::string &target = instance.signatures.name;
    if (!isAmd(target) && (request.spillsAreErrors || request.report)) {
      Error error = toolchain::addPtxasFigures(target, compiled.assembly, compiled.audit)
                        .moveInto(compiled.variant.cubin);
      if (error && (request.spillsAreErrors || toolchain::findPtxas()))
        return error;
      consumeError(std::move(error));
    } else if (emit == Emit::Bundle || emit == Emit::Header) {
      assemble(target, compiled);
    }
    return reportSpills(instance, compiled, request.spillsAreErrors);
  }

  /// One kernel holds every variant of every kernel, and each call takes the first that suits it.
  Error addPersistent(const Instance &instance) {
    std::vector<VariantChoice> choices;
    for (auto [index, kernel] : enumerate(instance.kernels))
      for (size_t which = 0; kernel.op && which < kernel.cases.size(); ++which)
        for (auto [rank, facts] : enumerate(bundleFacts(instance, index, /*oddRows=*/0)))
          if (isWanted(kernel, which, rank))
            choices.push_back({index, which, facts});
    HKC_LET(variants, compilePersistent(instance, choices));
    HKC_RETURN_IF_ERROR(checkSpills(instance, variants.back()));
    bundle::Target compiled = instance.signatures;
    std::vector<CompiledVariant> fastest;
    for (const CompiledVariant &each : variants) {
      compiled.entries[each.choice.kernel].variants.push_back(each.variant);
      if (instance.kernels[each.choice.kernel].cases[each.choice.scheduleCase].isAdded)
        continue;
      if (fastest.empty() || fastest.back().choice.kernel != each.choice.kernel ||
          fastest.back().choice.scheduleCase != each.choice.scheduleCase)
        fastest.push_back(each);
    }
    append(std::move(compiled));
    return print(instance, fastest);
  }

  /// Adds the variants of one case of a schedule to `entry`, and the fastest to `fastest` too.
  Error compileCase(const Instance &instance, VariantChoice choice, bundle::Entry &entry,
                    std::vector<CompiledVariant> &fastest) {
    for (auto [rank, facts] : enumerate(bundleFacts(instance, choice.kernel))) {
      const Instance::Kernel &kernel = instance.kernels[choice.kernel];
      const ScheduleCase &which = kernel.cases[choice.scheduleCase];
      if (!isWanted(kernel, choice.scheduleCase, rank))
        break;
      choice.facts = facts;
      HKC_LET(compiled, compileVariant(instance, choice));
      if (!which.call && (rank == 0 || request.spillsAreErrors))
        HKC_RETURN_IF_ERROR(checkSpills(instance, compiled));
      entry.variants.push_back(compiled.variant);
      if (rank > 0 || which.isAdded || kernel.isDerived)
        continue;
      reportFallbacks(instance, compiled);
      fastest.push_back(std::move(compiled));
    }
    return Error::success();
  }

  void append(bundle::Target compiled) {
    if (manifest.targets.empty() || manifest.targets.back().name != compiled.name)
      manifest.targets.push_back({compiled.name, {}});
    std::vector<bundle::Entry> &entries = manifest.targets.back().entries;
    size_t offset = entries.size();
    for (bundle::Entry &entry : compiled.entries) {
      for (bundle::Call &call : entry.calls)
        call.callee += offset;
      for (bundle::Variant &variant : entry.variants)
        if (variant.call)
          variant.call->callee += offset;
      entries.push_back(std::move(entry));
    }
  }

  Error print(const Instance &instance, ArrayRef<CompiledVariant> variants) {
    const std::string &target = instance.signatures.name;
    std::string source, flags, assembly;
    std::vector<mlir::Location> lines;
    int kernels = 0;
    for (const CompiledVariant &compiled : variants) {
      raw_string_ostream stream(reportText);
      printReport(instance, compiled, stream);
      reports.push_back(reportAsJson(instance, compiled));
      const ScheduleCase &which =
          instance.kernels[compiled.choice.kernel].cases[compiled.choice.scheduleCase];
      if (emit == Emit::Schedule && isInSource(instance.kernels[compiled.choice.kernel].op))
        text += scheduleBlock(sourceName(instance, compiled.choice.kernel), target, which.text,
                              compiled.lowered.schedule);
      // The cases of a kernel share its name, so one file has room only for the last.
      if (which.condition || compiled.variant.task)
        continue;
      ++kernels;
      assembly = compiled.assembly;
      source += compiled.lowered.source;
      flags += compiled.lowered.flags;
      append_range(lines, compiled.lowered.lines);
      lines.resize(StringRef(source).count('\n'),
                   mlir::UnknownLoc::get(instance.module.get().getContext()));
    }

    if (emit == Emit::Hip || emit == Emit::Cuda)
      text = source;
    if (emit != Emit::Assembly && emit != Emit::Object)
      return Error::success();
    if (kernels != 1) {
      HKC_LET(together, compileSource(instance, source, flags, lines));
      assembly = together.assembly.value_or("");
    }
    if (emit == Emit::Object)
      return loadableCode(target, assembly).moveInto(text);
    text = isAmd(target) ? toolchain::listing(assembly) : assembly;
    return Error::success();
  }

  const CompileRequest &request;
  Emit emit;
  bundle::Manifest manifest;
  std::string text, reportText;
  json::Array reports;
};

} // namespace

Expected<std::string> driver::compileInMemory(Session &session, const CompileRequest &request) {
  HKC_LET(emit, chooseEmit(request));
  HKC_RETURN_IF_ERROR(checkRequest(request, emit));
  Compiler compiler(request, emit);
  HKC_RETURN_IF_ERROR(compiler.addEntries(session));
  return compiler.output();
}

Error driver::compile(const CompileRequest &request) {
  HKC_LET(emit, chooseEmit(request));
  HKC_RETURN_IF_ERROR(checkRequest(request, emit));
  HKC_RETURN_IF_ERROR(claimOutputs(request, emit));
  HKC_LET(session, Session::open(request.source.file));
  Compiler compiler(request, emit);
  HKC_RETURN_IF_ERROR(compiler.addEntries(*session));

  FileSet files;
  bool onlyReport = request.report && request.output.empty() && request.emit.empty();
  if (!onlyReport)
    HKC_RETURN_IF_ERROR(
        compiler.output().moveInto(files[toStandardOutput(request) ? "-" : request.output]));
  if (!request.dependencyFile.empty())
    files[request.dependencyFile] = dependencyRule(request, *session);
  HKC_RETURN_IF_ERROR(writeFiles(files));
  if (request.report)
    (files.contains("-") ? errs() : outs()) << compiler.report();
  return Error::success();
}
