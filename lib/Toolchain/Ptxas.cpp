// Runs NVIDIA's assembler, where it is installed.

#include "hkc/Toolchain/Ptxas.h"
#include "ScratchFile.h"

#include "llvm/Support/Process.h"
#include "llvm/Support/Program.h"

using namespace llvm;
using namespace hkc::toolchain;

std::optional<std::string> hkc::toolchain::findPtxas() {
  std::string name = sys::Process::GetEnv("HKC_PTXAS").value_or("ptxas");
  if (name.empty())
    return std::nullopt;
  ErrorOr<std::string> path = sys::findProgramByName(name);
  return path ? std::optional(*path) : std::nullopt;
}

Expected<Cubin> hkc::toolchain::runPtxas(StringRef ptxas, StringRef target, StringRef ptx) {
  ScratchFile input, output, log;
  if (Error error = joinErrors(input.create("ptx", ptx),
                               joinErrors(output.create("cubin"), log.create("txt"))))
    return error;
  std::string failure;
  int status =
      sys::ExecuteAndWait(ptxas, {ptxas, "-v", "-arch", target, input.path(), "-o", output.path()},
                          std::nullopt, {StringRef(), log.path(), log.path()}, 0, 0, &failure);
  Cubin cubin;
  if (Error error = joinErrors(log.read().moveInto(cubin.log), output.read().moveInto(cubin.bytes)))
    return error;
  if (status != 0)
    return createStringError("ptxas refused the code:\n" + StringRef(cubin.log).rtrim() + failure);
  return cubin;
}
