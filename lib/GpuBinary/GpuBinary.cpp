// The `convert-tile-to-gpu-binary` pass.

#include "hkc/GpuBinary/GpuBinary.h"

#include "hkc/Host/Errors.h"
#include "hkc/Session/Signatures.h"
#include "hkc/Target/Names.h"
#include "hkc/Target/Target.h"
#include "hkc/Variants/Persistent.h"
#include "hkc/Variants/Variant.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/LLVMIR/ROCDLDialect.h"

using namespace mlir;
using llvm::Error;
using llvm::Expected;

namespace hkc {
#define GEN_PASS_DEF_CONVERTTILETOGPUBINARYPASS
#include "hkc/GpuBinary/GpuBinary.h.inc"
} // namespace hkc

namespace hkc::driver {
namespace {

/// Of the metadata in a kernel table.
constexpr int64_t metadataVersion = 1;

Attribute targetAttribute(MLIRContext *context, StringRef target, StringRef flags) {
  constexpr int optimisation = 3;
  if (isAmd(target))
    return ROCDL::ROCDLTargetAttr::get(context, optimisation, "amdgcn-amd-amdhsa", target);
  std::string all = (findTarget(target)->flags + flags).str();
  StringRef features = StringRef(all).rsplit("--cuda-feature=").second.split(' ').first;
  return NVVM::NVVMTargetAttr::get(context, optimisation, "nvptx64-nvidia-cuda", target, features);
}

Attribute describeArgument(Builder &b, const KernelArgument &argument) {
  constexpr std::array kinds = {"pointer",    "stride", "value",  "workgroups",
                                "tensor_map", "world",  "duties", "bound"};
  NamedAttrList fields;
  fields.append("kind", b.getStringAttr(kinds[static_cast<size_t>(argument.kind)]));
  if (!argument.parameter.empty())
    fields.append("parameter", b.getStringAttr(argument.parameter));
  if (argument.kind == KernelArgument::Kind::Stride ||
      argument.kind >= KernelArgument::Kind::Duties)
    fields.append("dim", b.getI64IntegerAttr(argument.dim));
  if (argument.kind == KernelArgument::Kind::TensorMap) {
    fields.append("dims", b.getDenseI32ArrayAttr(argument.mapDims));
    fields.append("box", b.getDenseI32ArrayAttr(argument.box));
    fields.append("swizzle_bytes", b.getI64IntegerAttr(argument.swizzleBytes));
  }
  return fields.getDictionary(b.getContext());
}

gpu::KernelMetadataAttr describeKernel(const Instance &instance, const CompiledVariant &compiled) {
  tile::KernelOp kernel = instance.kernels[compiled.choice.kernel].op;
  const bundle::Entry &entry = instance.signatures.entries[compiled.choice.kernel];
  const bundle::Variant &variant = compiled.variant;
  Builder b(kernel);
  SmallVector<Attribute> arguments;
  SmallVector<Type> types;
  for (auto [argument, launched] : llvm::zip(compiled.lowered.arguments, variant.arguments)) {
    arguments.push_back(describeArgument(b, argument));
    constexpr unsigned tensorMapBytes = 128;
    Type value = kernel.getRegion().getNumArguments() > launched.parameter
                     ? kernel.getRegion().getArgument(launched.parameter).getType()
                     : Type();
    Type pointer = LLVM::LLVMPointerType::get(b.getContext()), word = b.getI64Type();
    Type tensorMap = LLVM::LLVMArrayType::get(b.getI8Type(), tensorMapBytes);
    std::array<Type, 8> byKind = {pointer,   word,    value, b.getI32Type(),
                                  tensorMap, pointer, word,  word};
    types.push_back(byKind[static_cast<size_t>(argument.kind)]);
  }
  SmallVector<Attribute> grid;
  for (const bundle::GridRange &range : variant.grid)
    grid.push_back(b.getStringAttr(
        llvm::formatv("range({0}, {1}, {2})", bundle::describe(entry, range.lower),
                      bundle::describe(entry, range.upper), bundle::describe(entry, range.step))));
  DictionaryAttr metadata = b.getDictionaryAttr(
      {{"version", b.getI64IntegerAttr(metadataVersion)},
       {"arguments", b.getArrayAttr(arguments)},
       {"grid", b.getArrayAttr(grid)},
       {"loops", b.getBoolAttr(variant.loops)},
       {"threads", b.getI64IntegerAttr(variant.threads)},
       {"cluster_size", b.getI64IntegerAttr(variant.clusterSize)},
       {"dynamic_shared_bytes", b.getI64IntegerAttr(variant.dynamicSharedBytes)}});
  return gpu::KernelMetadataAttr::get(b.getStringAttr(variant.symbol), b.getFunctionType(types, {}),
                                      {}, metadata);
}

/// One object that holds `variants`, which are of different kernels.
Expected<Attribute> buildObject(const Instance &instance, ArrayRef<CompiledVariant> variants) {
  MLIRContext *context = instance.expanded.get().getContext();
  const std::string &target = instance.signatures.name;
  SmallVector<gpu::KernelMetadataAttr> kernels;
  std::string source, flags;
  for (const CompiledVariant &compiled : variants) {
    kernels.push_back(describeKernel(instance, compiled));
    source += compiled.lowered.source;
    flags += compiled.lowered.flags;
  }
  std::string code;
  if (variants.size() == 1) {
    code = variants[0].variant.code;
  } else {
    HKC_LET(together, compileSource(instance, source, flags, {}));
    HKC_RETURN_IF_ERROR(loadableCode(target, together.assembly.value_or("")).moveInto(code));
  }
  return gpu::ObjectAttr::get(
      targetAttribute(context, target, flags),
      isAmd(target) ? gpu::CompilationTarget::Binary : gpu::CompilationTarget::Assembly,
      StringAttr::get(context, code), {}, gpu::KernelTableAttr::get(context, kernels));
}

struct GpuBinaryPass : impl::ConvertTileToGpuBinaryPassBase<GpuBinaryPass> {
  using Base::Base;

  void runOnOperation() override {
    // Most failures have been reported as diagnostics already.
    if (Error error = convert()) {
      if (std::string message = llvm::toString(std::move(error)); !message.empty())
        emitError(getOperation().getLoc(), message);
      signalPassFailure();
    }
  }

  /// Compiles every variant of `entry`. Adds them to `manifest`, and returns the object.
  Expected<Attribute> compile(Operation *entry, StringRef target, bundle::Manifest &manifest) {
    Instance instance;
    instance.module = getOperation().clone();
    HKC_RETURN_IF_ERROR(expand(instance, SymbolTable::getSymbolName(entry), target));
    HKC_LET(persistent, isPersistent(instance));
    if (persistent)
      return usageError("a persistent program needs hkc's runtime to plan its launch; compile it "
                        "to a bundle with 'hkc compile'");
    bundle::Target &bundled = manifest.targets.emplace_back(instance.signatures);
    std::vector<CompiledVariant> chosen;
    for (auto [index, kernel] : llvm::enumerate(instance.kernels)) {
      for (size_t which = 0; kernel.op && which < kernel.cases.size(); ++which) {
        std::vector<bundle::Facts> facts = bundleFacts(instance, index);
        for (auto [rank, assumed] : llvm::enumerate(facts)) {
          if (rank > 0 && kernel.cases[which].isAdded)
            break;
          HKC_LET(compiled, compileVariant(instance, {index, which, assumed}));
          bundled.entries[index].variants.push_back(compiled.variant);
          if (which + 1 == kernel.cases.size() && !kernel.isDerived &&
              rank == (fastest ? 0 : facts.size() - 1))
            chosen.push_back(std::move(compiled));
        }
      }
    }
    return buildObject(instance, chosen);
  }

  Error convert() {
    ModuleOp module = getOperation();
    if (targets.empty())
      return usageError("name the targets, as in convert-tile-to-gpu-binary{targets=" +
                        defaultTargetName() + "}");
    for (const std::string &target : targets)
      HKC_RETURN_IF_ERROR(checkTarget(target));

    DenseSet<Attribute> called;
    module.walk([&](tile::CallOp call) { called.insert(call.getCalleeAttr().getAttr()); });
    OwningOpRef<ModuleOp> binaries = ModuleOp::create(module.getLoc());
    OpBuilder b = OpBuilder::atBlockEnd(binaries->getBody());
    for (Operation &entry : *module.getBody()) {
      if (!isa<tile::KernelOp, tile::ProgramOp>(entry) ||
          called.contains(SymbolTable::getSymbolName(&entry)))
        continue;
      bundle::Manifest manifest = {.producer = std::string("hkc ") + hkcVersion()};
      SmallVector<Attribute> objects;
      for (StringRef target : SetVector<StringRef>(targets.begin(), targets.end()))
        HKC_RETURN_IF_ERROR(compile(&entry, target, manifest).moveInto(objects.emplace_back()));
      std::string bytes;
      HKC_RETURN_IF_ERROR(toError(bundle::writeBundle(manifest, bytes)));
      auto binary = gpu::BinaryOp::create(b, entry.getLoc(), SymbolTable::getSymbolName(&entry),
                                          Attribute(), objects);
      binary->setAttr("hkc.bundle", b.getStringAttr(bytes));
    }

    for (Operation &op : llvm::make_early_inc_range(*module.getBody()))
      if (isa<tile::KernelOp, tile::ProgramOp, tile::ExternFnOp>(op))
        op.erase();
    module->removeAttr("tile.entry");
    module->removeAttr("tile.messages");
    module.getBody()->getOperations().splice(module.getBody()->begin(),
                                             binaries->getBody()->getOperations());
    module->setAttr(gpu::GPUDialect::getContainerModuleAttrName(), b.getUnitAttr());
    return Error::success();
  }
};

} // namespace
} // namespace hkc::driver
