// An entry together with actual arguments, and the code that those arguments need.
//
//   HKC_LET(problem, loadProblem(request, assignments, "gfx950"));
//   HKC_LET(code, compileFor(problem.instance, problem.arguments.binding()));
//   HKC_LET(kernel, LoadedKernel::load(code.bytes, device));
//
// Tensors that were given no file have no memory until `problem.arguments.fill`.

#ifndef HKC_DRIVER_PROBLEM_H
#define HKC_DRIVER_PROBLEM_H

#include "hkc/Host/Arguments.h"
#include "hkc/Variants/Variant.h"

namespace hkc::driver {

struct Problem {
  std::unique_ptr<Session> session;
  Instance instance;
  Arguments arguments;
};

/// Reads the tensors' files into `inputs`, and adds to `request` the compile-time integers that
/// their shapes imply.
llvm::Error readInputs(Session &session, Request &request, Inputs &inputs);

/// Adds those integers alone.
llvm::Error inferDefines(Session &session, Request &request, const Assignments &assignments,
                         const std::map<std::string, Shape> &shapes);

/// Opens the source, reads the inputs, and binds them.
llvm::Expected<Problem> loadProblem(Request request, Assignments assignments,
                                    llvm::StringRef target);

/// One launch of a kernel: the entry itself, or one of a program's calls. If its case is split, the
/// launches that do its work follow it.
struct Launch {
  VariantChoice choice;
  bundle::Binding binding;
};

/// Every launch in order, with the strongest facts that hold in all launches of its kernel.
llvm::Expected<std::vector<Launch>> launchesOf(const Instance &instance,
                                               const bundle::Binding &binding);

/// Whether code that assumes `weak` is right wherever `strong` holds.
bool implies(const bundle::Facts &strong, const bundle::Facts &weak);

struct CompiledBundle {
  bundle::Manifest manifest;
  std::string bytes;
};

/// A bundle with only the variants that these arguments need, from the cache if it is there.
llvm::Expected<CompiledBundle> compileFor(const Instance &instance, const bundle::Binding &binding);

} // namespace hkc::driver

#endif
