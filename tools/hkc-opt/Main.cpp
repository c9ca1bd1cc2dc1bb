// hkc-opt: mlir-opt with hkc's dialects and passes. It also reads `.tile` source.

#include "hkc/Frontend/Frontend.h"
#include "hkc/Host/Errors.h"
#include "hkc/Host/Guard.h"
#include "hkc/InitAll.h"

#include "mlir/Support/FileUtilities.h"
#include "mlir/Support/ToolUtilities.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"
#include "mlir/Transforms/Passes.h"
#include "llvm/Support/CommandLine.h"
#include "llvm/Support/InitLLVM.h"
#include "llvm/Support/ToolOutputFile.h"

using namespace mlir;
namespace cl = llvm::cl;

namespace {

struct SourceOptions {
  cl::OptionCategory category{"Options for .tile input"};
  cl::opt<std::string> entry{"kernel", cl::desc("The kernel or program"), cl::cat(category)};
  cl::list<std::string> defines{"D", cl::desc("A compile-time integer"), cl::value_desc("NAME=INT"),
                                cl::Prefix, cl::cat(category)};
  cl::opt<std::string> schedule{"schedule", cl::desc("Further directives"), cl::cat(category)};
  cl::opt<bool> fnuz{"f8-fnuz", cl::desc("Let f8 mean f8e4m3fnuz"), cl::cat(category)};
};

/// Runs the front end, and then the passes on its printed result.
LogicalResult processSource(std::unique_ptr<llvm::MemoryBuffer> source,
                            const hkc::FrontendOptions &options, DialectRegistry &registry,
                            const MlirOptMainConfig &config, raw_ostream &out) {
  MLIRContext context(registry, MLIRContext::Threading::DISABLED);
  llvm::SourceMgr sources;
  auto generate = [&](std::unique_ptr<llvm::MemoryBuffer> buffer) {
    auto unit = hkc::SourceUnit::parse(std::move(buffer), sources, context);
    return unit ? unit->generate(options) : nullptr;
  };
  if (config.shouldVerifyDiagnostics()) {
    llvm::SourceMgr expectations;
    expectations.AddNewSourceBuffer(llvm::MemoryBuffer::getMemBuffer(*source, false), SMLoc());
    SourceMgrDiagnosticVerifierHandler verifier(expectations, &context,
                                                config.verifyDiagnosticsLevel());
    generate(llvm::MemoryBuffer::getMemBuffer(*source, false));
    return verifier.verify();
  }

  hkc::DiagnosticPrinter printer(sources, context, llvm::errs());
  OwningOpRef<ModuleOp> module = generate(std::move(source));
  if (!module)
    return failure();
  std::string text;
  llvm::raw_string_ostream stream(text);
  // Only the generic form keeps the names of a loop's arguments.
  module->print(stream, OpPrintingFlags().enableDebugInfo(true, false).printGenericOpForm());
  return MlirOptMain(out, llvm::MemoryBuffer::getMemBuffer(text), registry, config);
}

/// An import is source, which no output replaces.
llvm::Error guard(const std::string &input, const std::string &output) {
  HKC_RETURN_IF_ERROR(hkc::noteInput({input, "the source"}));
  return hkc::claimOutput({output, "-o"}, hkc::FileFormat::Mlir);
}

int fail(const Twine &message) {
  llvm::errs() << "error: " << message << '\n';
  return 1;
}

} // namespace

int main(int argc, char **argv) {
  DialectRegistry registry;
  hkc::registerDialects(registry);
  hkc::registerPasses();
  registerTransformsPasses();
  SourceOptions flags;
  auto [input, output] = registerAndParseCLIOptions(argc, argv, "hkc's passes\n", registry);
  if (int status = hkc::exitStatus(guard(input, output)))
    return status;
  if (!StringRef(input).ends_with(".tile"))
    return asMainReturnCode(MlirOptMain(argc, argv, input, output, registry));

  llvm::InitLLVM init(argc, argv);
  hkc::FrontendOptions options = {flags.entry, {}, flags.fnuz, flags.schedule};
  for (StringRef define : flags.defines) {
    auto [name, value] = define.split('=');
    if (value.getAsInteger(10, options.defines[name.str()]))
      return fail("-D takes NAME=INT");
  }
  std::string problem;
  auto source = openInputFile(input, &problem);
  auto result = source ? openOutputFile(output, &problem) : nullptr;
  if (!result)
    return fail(problem);
  const MlirOptMainConfig config = MlirOptMainConfig::createFromCLOptions();
  auto process = [&](std::unique_ptr<llvm::MemoryBuffer> chunk, raw_ostream &out) {
    return processSource(std::move(chunk), options, registry, config, out);
  };
  if (failed(splitAndProcessBuffer(std::move(source), NoSourceChunkBufferHandler(process),
                                   result->os(), config.inputSplitMarker(),
                                   config.outputSplitMarker())))
    return 1;
  result->keep();
  return 0;
}
