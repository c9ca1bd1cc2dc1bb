// Runs a source file or a bundle on tensors from files.

#include "hkc/Run/Run.h"

#include "hkc/Host/Device.h"
#include "hkc/Host/Errors.h"
#include "hkc/Host/Worlds.h"
#include "hkc/Run/Reference.h"

#include <fcntl.h>
#include <unistd.h>

using namespace llvm;
using namespace hkc;
using namespace hkc::driver;

static constexpr StringLiteral referenceDevice = "ref";

static void sayRan(const Arguments &arguments, StringRef device) {
  outs() << "ran " << arguments.entry().name << " on " << device << '\n';
  outs().flush();
}

Error driver::silently(function_ref<Error()> launch) {
  int saved = dup(STDOUT_FILENO), nowhere = open("/dev/null", O_WRONLY | O_CLOEXEC);
  dup2(nowhere, STDOUT_FILENO);
  close(nowhere);
  Error error = launch();
  dup2(saved, STDOUT_FILENO);
  close(saved);
  return error;
}

/// A kernel may write the poison's own value. A second run, from zeros, tells that from no write.
static Error runAndWarn(const LoadedKernel &kernel, const Arguments &arguments,
                        const HkcDevice *device) {
  HKC_LET(again, arguments.copyOutputs(/*zeroed=*/true));
  HKC_RETURN_IF_ERROR(kernel.run(arguments));
  sayRan(arguments, describeDevice(device));
  if (arguments.holdsPoison()) {
    HKC_RETURN_IF_ERROR(silently([&] { return kernel.run(again); }));
    arguments.warnOfUnwritten(again);
  }
  return Error::success();
}

Expected<CompiledBundle> driver::readBundleToRun(const RunRequest &request) {
  const std::string &file = request.source.file;
  if (request.check || request.device == referenceDevice)
    return usageError("the interpreter needs the source, which a bundle does not hold; run the "
                      ".tile file with --check or --device ref");
  if (!request.source.schedule.empty())
    return usageError("a bundle is already compiled, so --schedule cannot change it");
  HKC_RETURN_IF_ERROR(noteInput({file, "the bundle"}));
  HKC_LET(buffer, readFile(file));
  bundle::Manifest manifest;
  if (bundle::Status status = bundle::readBundle(buffer->getBuffer(), manifest); status.failed())
    return fault("cannot read '" + file + "': " + status.message);
  return CompiledBundle{std::move(manifest), buffer->getBuffer().str()};
}

static Error runBundle(const RunRequest &request) {
  HKC_LET(code, readBundleToRun(request));
  HKC_LET(device, openDevice(request.device));
  // This refuses a bundle that lacks the device's target, or the entry.
  HKC_LET(kernel, LoadedKernel::load(code.bytes, device, request.source.entry));
  HKC_LET(entry, findEntry(code.manifest, targetIn(code.manifest, device), request.source.entry));

  HKC_LET(arguments, Arguments::bind(*entry, {request.assignments, request.source.defines, {}}));
  HKC_RETURN_IF_ERROR(claimFiles(*entry, request.assignments));
  HKC_RETURN_IF_ERROR(arguments.fill(request.seed));
  HKC_RETURN_IF_ERROR(runAndWarn(kernel, arguments, device));
  return arguments.writeOutputs();
}

static Error runInterpreter(const RunRequest &request) {
  HKC_LET(problem, loadProblem(request.source, request.assignments, ""));
  HKC_RETURN_IF_ERROR(claimFiles(problem.arguments.entry(), request.assignments));
  HKC_RETURN_IF_ERROR(problem.arguments.fill(request.seed));
  if (Error error = runReference(problem.instance, &problem.arguments,
                                 {.maxSteps = request.maxSteps, .checks = request.check}))
    return request.check ? failCheck(std::move(error), request, problem.arguments.entry())
                         : std::move(error);
  sayRan(problem.arguments, "ref (the interpreter)");
  if (request.check)
    outs() << checkedOnReference;
  return problem.arguments.writeOutputs();
}

Error driver::failCheck(Error cause, const RunRequest &request, const bundle::Entry &entry) {
  std::string message = toString(std::move(cause));
  if (message.empty())
    message = "check failed";
  // Stores through indices that repeat race, and leave other elements unwritten.
  for (const bundle::Parameter &parameter : entry.parameters)
    if (parameter.role == HKC_ROLE_IN && !bundle::isFloat(parameter.type) &&
        bundle::typeBits(parameter.type) >= 32 && !request.assignments.contains(parameter.name))
      return fault(
          message + "\nnote: '" + parameter.name +
          "' held random integers, which repeat; if indices must be distinct, give a file");
  return fault(message);
}

static Error runCompiled(const RunRequest &request) {
  HKC_LET(device, openDevice(request.device));
  HKC_LET(problem, loadProblem(request.source, request.assignments, hkcDeviceTarget(device)));
  Arguments &arguments = problem.arguments;
  HKC_RETURN_IF_ERROR(claimFiles(arguments.entry(), request.assignments));
  HKC_RETURN_IF_ERROR(arguments.fill(request.seed));
  HKC_LET(code, compileFor(problem.instance, arguments.binding()));
  HKC_LET(kernel, LoadedKernel::load(code.bytes, device));
  if (!request.check) {
    HKC_RETURN_IF_ERROR(runAndWarn(kernel, arguments, device));
    return arguments.writeOutputs();
  }

  HKC_LET(expected, arguments.copy());
  HKC_RETURN_IF_ERROR(kernel.run(arguments));
  sayRan(arguments, describeDevice(device));
  if (Error error = runReference(problem.instance, &expected,
                                 {.compiled = &code.manifest.targets.front(),
                                  .maxSteps = request.maxSteps,
                                  .quiet = true,
                                  .checks = true}))
    return failCheck(std::move(error), request, arguments.entry());
  Tolerance tolerance = toleranceOf(problem.instance);
  tolerance.noise = request.tolerance.value_or(tolerance.noise);
  if (Error differences = arguments.compareWith(expected, tolerance))
    return failCheck(fault("check against ref failed: " + toString(std::move(differences))),
                     request, arguments.entry());
  outs() << "check passed: every element agrees with ref\n";
  return arguments.writeOutputs();
}

Error driver::run(const RunRequest &given) {
  if (given.ranks > 1 || Mpi::countProcesses() > 1)
    return runRanks(given);
  RunRequest request = given;
  request.assignments = assignmentsOfRank(given.assignments, 0, 1);
  if (given.timeout)
    setenv("HKC_TIMEOUT", std::to_string(*given.timeout).c_str(), /*replace=*/1);
  if (StringRef(request.source.file).ends_with_insensitive(".hkb"))
    return runBundle(request);
  return request.device == referenceDevice ? runInterpreter(request) : runCompiled(request);
}
