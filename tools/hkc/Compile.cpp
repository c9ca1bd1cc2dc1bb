// The options of `hkc compile`.

#include "hkc/Driver/Compile.h"

#include "PassOptions.h"

using namespace llvm;
using namespace hkc;

namespace {

Error act();
tool::Subcommand command("compile", "Compile to source, machine code, a bundle or a header", act);
tool::SourceOptions source(command);
cl::list<std::string> targets("target",
                              tool::help(listOf(targetNames()) + "; a bundle takes several"),
                              cl::value_desc("TARGET"), cl::CommaSeparated, cl::sub(command));
cl::opt<std::string>
    emit("emit",
         cl::desc("tile, gradient, mlir, hip, cuda, asm, object, bundle, header or schedule"),
         cl::value_desc("KIND"), cl::sub(command));
cl::list<std::string> wanted("wrt", cl::desc("With --emit gradient: only of these tensors"),
                             cl::value_desc("NAME"), cl::CommaSeparated, cl::sub(command));
cl::opt<std::string> output("o", cl::desc("The file to write; its ending implies --emit"),
                            cl::value_desc("OUT"), cl::sub(command));
cl::opt<bool> all("all", cl::desc("Compile every kernel and program in the file"),
                  cl::sub(command));
cl::opt<std::string> depfile("depfile", cl::desc("Write a Makefile rule that lists the imports"),
                             cl::value_desc("FILE"), cl::sub(command));
cl::opt<bool> report("report", cl::desc("Print registers, spills, LDS, occupancy and hot loops"),
                     cl::sub(command));
cl::opt<bool> asJson("json", cl::desc("Print the report as JSON"), cl::sub(command));
cl::opt<bool> noSpills("no-spills", cl::desc("Make spilled registers an error"), cl::sub(command));
tool::PassOptions passes(command);

Error act() {
  HKC_LET(request, source.request());
  request.hooks = passes.hooks();
  return driver::compile({.source = request,
                          .entries = source.kernels,
                          .allEntries = all,
                          .targets = targets,
                          .emit = emit,
                          .wanted = wanted,
                          .output = output,
                          .dependencyFile = depfile,
                          .report = report || asJson,
                          .reportAsJson = asJson,
                          .spillsAreErrors = noSpills});
}

} // namespace
