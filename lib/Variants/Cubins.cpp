// Runs ptxas on each variant.

#include "hkc/Variants/Cubins.h"

#include "hkc/Host/Errors.h"
#include "hkc/Target/Names.h"
#include "hkc/Toolchain/Compile.h"
#include "hkc/Toolchain/Ptxas.h"

#include "llvm/Support/FileSystem.h"

using namespace llvm;
using namespace hkc;

static std::optional<std::string> ptxasFor(StringRef target) {
  return isAmd(target) ? std::nullopt : toolchain::findPtxas();
}

void driver::assemble(StringRef target, CompiledVariant &compiled) {
  if (!ptxasFor(target) || compiled.variant.code.empty() || compiled.variant.cubin)
    return;
  compiled.variant.cubin =
      expectedToOptional(toolchain::addPtxasFigures(target, compiled.variant.code, compiled.audit));
}

void driver::addCubins(bundle::Manifest &manifest) {
  for (bundle::Target &target : manifest.targets) {
    std::optional<std::string> ptxas = ptxasFor(target.name);
    if (!ptxas)
      continue;
    for (bundle::Entry &entry : target.entries)
      for (bundle::Variant &variant : entry.variants) {
        if (variant.code.empty() || variant.cubin)
          continue;
        Expected<toolchain::Cubin> cubin = toolchain::runPtxas(*ptxas, target.name, variant.code);
        if (!cubin)
          return warn("the bundle holds PTX for the driver to compile, since " +
                      toString(cubin.takeError()));
        variant.cubin = std::move(cubin->bytes);
      }
  }
}

std::string driver::identifyPtxas(std::string_view target) {
  std::optional<std::string> ptxas = ptxasFor(target);
  sys::fs::file_status status;
  if (!ptxas || sys::fs::status(*ptxas, status))
    return "";
  return *ptxas + " " + std::to_string(status.getLastModificationTime().time_since_epoch().count());
}
