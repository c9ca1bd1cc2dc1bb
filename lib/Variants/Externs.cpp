// Gathers, locates and type-checks the source of `extern fn`s.

#include "Externs.h"

#include "hkc/Dialect/Tile/Numbers.h"
#include "hkc/Target/Names.h"

#include "mlir/IR/BuiltinOps.h"
#include "llvm/ADT/SetVector.h"
#include "llvm/ADT/StringExtras.h"

using namespace mlir;
using namespace hkc;
using toolchain::CType;

bool driver::isStoredAs(Type type, const CType &actual) {
  tile::Format format = tile::formatOf(type);
  unsigned bytes = llvm::divideCeil(tile::widthOf(format), 8);
  if (actual.bytes != bytes)
    return false;
  if (format == tile::Format::Bool)
    return actual.kind == CType::Kind::Bool;
  // C++ has no type for floats of 8 bits or fewer, or for 4-bit integers, so they are bytes.
  if (tile::isFloat(format) && bytes > 1)
    return actual.kind == CType::Kind::Float && actual.isBfloat == (format == tile::Format::BF16);
  bool isSigned = tile::isSigned(format) && tile::widthOf(format) >= 8;
  return actual.kind == (isSigned ? CType::Kind::Signed : CType::Kind::Unsigned);
}

namespace {

struct Definition {
  Definition(tile::ExternFnOp function, StringRef target) {
    bool amd = isAmd(target);
    language = amd ? "HIP" : "CUDA";
    text = amd ? function.getHip() : function.getCuda();
    if (LocationAttr place = amd ? function.getHipPositionAttr() : function.getCudaPositionAttr())
      position = place.findInstanceOf<FileLineColLoc>();
    // The guard lets the sources of several kernels stand in one file.
    std::string guard = "HKC_EXTERN_" + function.getSymName().str();
    opening = "#ifndef " + guard + "\n#define " + guard + "\n";
  }

  StringRef language;
  std::optional<StringRef> text;
  FileLineColLoc position;
  std::string opening;
};

bool matches(FunctionType declared, const toolchain::Signature &defined) {
  return defined.generic ||
         (declared.getNumInputs() == defined.parameters.size() &&
          driver::isStoredAs(declared.getResult(0), defined.result) &&
          llvm::all_of_zip(declared.getInputs(), defined.parameters, driver::isStoredAs));
}

std::string describe(const toolchain::Signature &signature) {
  auto spellings =
      llvm::map_range(signature.parameters, [](const CType &type) { return type.spelling; });
  return "(" + llvm::join(spellings, ", ") + ") -> " + signature.result.spelling;
}

std::string describe(FunctionType signature) {
  auto spell = [](Type type) { return std::string(tile::spellingOf(tile::formatOf(type))); };
  return "(" + llvm::join(llvm::map_range(signature.getInputs(), spell), ", ") + ") -> " +
         spell(signature.getResult(0));
}

} // namespace

FailureOr<std::string> driver::externSource(tile::KernelOp kernel, StringRef target) {
  llvm::SetVector<StringRef> called;
  kernel.walk([&](tile::ExternOp call) { called.insert(call.getCallee()); });
  std::string source;
  for (auto function : kernel->getParentOfType<ModuleOp>().getOps<tile::ExternFnOp>()) {
    if (!called.contains(function.getSymName()))
      continue;
    Definition definition(function, target);
    if (!definition.text)
      return emitError(function.getLoc())
             << "'" << function.getSymName() << "' has no " << definition.language
             << " source, which " << target << " needs";
    source += definition.opening + definition.text->str() + "\n#endif\n";
  }
  // What a vendor's headers would define, and what people write out of habit.
  constexpr llvm::StringLiteral keywords = R"(#ifndef __device__
#define __device__ __attribute__((device))
#define __host__ __attribute__((host))
#define __forceinline__ inline __attribute__((always_inline))
#endif
)";
  return source.empty() ? source : keywords.str() + source;
}

void driver::locateExterns(ModuleOp module, StringRef target, StringRef source,
                           MutableArrayRef<Location> lines) {
  for (auto function : module.getOps<tile::ExternFnOp>()) {
    Definition definition(function, target);
    size_t at = source.find(definition.opening);
    if (at == StringRef::npos || !definition.text || !definition.position)
      continue;
    size_t line = source.take_front(at + definition.opening.size()).count('\n');
    FileLineColLoc start = definition.position;
    for (unsigned i = 0; i <= definition.text->count('\n') && line + i < lines.size(); ++i)
      // An opaque location marks text that was copied, whose columns carry over.
      lines[line + i] = OpaqueLoc::get<tile::ExternFnOp *>(
          nullptr, FileLineColLoc::get(start.getFilename(), start.getLine() + i,
                                       i == 0 ? start.getColumn() : 1));
  }
}

LogicalResult driver::checkExterns(ModuleOp module, StringRef target, StringRef source,
                                   const toolchain::Compilation &parsed) {
  for (auto function : module.getOps<tile::ExternFnOp>()) {
    Definition definition(function, target);
    if (!source.contains(definition.opening))
      continue;
    auto found = llvm::make_second_range(
        llvm::make_range(parsed.functions.equal_range(function.getSymName().str())));
    if (llvm::any_of(found, [&](const toolchain::Signature &defined) {
          return defined.onDevice && matches(function.getSignature(), defined);
        }))
      continue;
    InFlightDiagnostic error = emitError(function.getLoc());
    error << "'" << function.getSymName() << "' is declared as "
          << describe(function.getSignature()) << ", but its " << definition.language << " source ";
    if (found.empty())
      return error << "defines no function of that name";
    if (!(*found.begin()).onDevice)
      return error << "defines a host function; mark it __device__";
    return error << "defines " << describe(*found.begin());
  }
  return success();
}
