// Runs Clang through libTooling. The only file that includes Clang's headers.

#include "LineTable.h"
#include "Targets.h"
#include "hkc/Target/Names.h"
#include "hkc/Target/Target.h"
#include "hkc/Toolchain/Compile.h"
#include "hkc/Toolchain/Recovery.h"

#include "clang/AST/ASTConsumer.h"
#include "clang/AST/ASTContext.h"
#include "clang/AST/Attr.h"
#include "clang/AST/DeclTemplate.h"
#include "clang/CodeGen/CodeGenAction.h"
#include "clang/Frontend/CompilerInstance.h"
#include "clang/Frontend/MultiplexConsumer.h"
#include "clang/Tooling/Tooling.h"
#include "llvm/Passes/PassBuilder.h"
#include "llvm/Support/VirtualFileSystem.h"

using namespace hkc::toolchain;

namespace {

class MessageCollector : public clang::DiagnosticConsumer {
public:
  explicit MessageCollector(std::vector<Message> &messages) : messages(messages) {}

  void HandleDiagnostic(clang::DiagnosticsEngine::Level level,
                        const clang::Diagnostic &info) override {
    using Engine = clang::DiagnosticsEngine;
    DiagnosticConsumer::HandleDiagnostic(level, info);
    if (level == Engine::Remark)
      return;
    llvm::SmallString<128> text;
    info.FormatDiagnostic(text);
    Message message{.severity = level >= Engine::Error     ? Message::Severity::Error
                                : level == Engine::Warning ? Message::Severity::Warning
                                                           : Message::Severity::Note,
                    .text = text.str().str()};
    if (info.getLocation().isValid() && info.hasSourceManager()) {
      clang::FullSourceLoc place =
          clang::FullSourceLoc(info.getLocation(), info.getSourceManager()).getFileLoc();
      if (info.getSourceManager().isWrittenInMainFile(place)) {
        message.line = place.getLineNumber();
        message.column = place.getColumnNumber();
      }
    }
    messages.push_back(std::move(message));
  }

private:
  std::vector<Message> &messages;
};

CType describe(clang::QualType type, const clang::ASTContext &context) {
  CType described{.spelling = type.getAsString(context.getPrintingPolicy())};
  // A constant reference is called like a value.
  if (type->isReferenceType() && type->getPointeeType().isConstQualified())
    type = type->getPointeeType();
  if (type->isIncompleteType() || type->isUndeducedType() || type->isReferenceType() ||
      type->containsErrors())
    return described;
  using Kind = CType::Kind;
  described.kind = type->isBooleanType()           ? Kind::Bool
                   : type->isSignedIntegerType()   ? Kind::Signed
                   : type->isUnsignedIntegerType() ? Kind::Unsigned
                   : type->isRealFloatingType()    ? Kind::Float
                   : type->isPointerType()         ? Kind::Pointer
                                                   : Kind::Other;
  described.isBfloat = type->isBFloat16Type();
  described.bytes = context.getTypeSizeInChars(type).getQuantity();
  described.alignment = context.getTypeAlignInChars(type).getQuantity();
  return described;
}

class SignatureCollector : public clang::ASTConsumer {
public:
  explicit SignatureCollector(std::multimap<std::string, Signature> &functions)
      : functions(functions) {}

  void HandleTranslationUnit(clang::ASTContext &context) override {
    collect(*context.getTranslationUnitDecl());
  }

private:
  void collect(const clang::DeclContext &scope) {
    for (const clang::Decl *decl : scope.decls()) {
      // The emitted code and the user's own may stand in `extern "C"` or in a namespace.
      if (llvm::isa<clang::LinkageSpecDecl, clang::NamespaceDecl>(decl))
        collect(*llvm::cast<clang::DeclContext>(decl));
      const clang::FunctionDecl *function = decl->getAsFunction();
      if (!function || !function->getIdentifier() || function->isInvalidDecl() ||
          !function->isThisDeclarationADefinition())
        continue;
      const clang::ASTContext &context = function->getASTContext();
      Signature signature{
          .generic = function->isTemplated(),
          .onDevice = function->hasAttr<clang::CUDADeviceAttr>() ||
                      function->hasAttr<clang::CUDAGlobalAttr>(),
          .line = context.getSourceManager().getExpansionLineNumber(function->getLocation())};
      if (!signature.generic) {
        signature.result = describe(function->getReturnType(), context);
        for (const clang::ParmVarDecl *parameter : function->parameters())
          signature.parameters.push_back(describe(parameter->getType(), context));
      }
      functions.emplace(function->getName().str(), std::move(signature));
    }
  }

  std::multimap<std::string, Signature> &functions;
};

struct LineTablePass : llvm::PassInfoMixin<LineTablePass> {
  explicit LineTablePass(llvm::ArrayRef<Position> origins) : origins(origins) {}
  llvm::PreservedAnalyses run(llvm::Module &module, llvm::ModuleAnalysisManager &) const {
    moveToOrigins(module, origins);
    return llvm::PreservedAnalyses::none();
  }
  llvm::ArrayRef<Position> origins;
};

class CompileAction : public clang::EmitAssemblyAction {
public:
  CompileAction(const Source &source, Compilation &result, llvm::SmallVectorImpl<char> &assembly)
      : source(source), result(result), assembly(assembly) {}

protected:
  std::unique_ptr<clang::ASTConsumer> CreateASTConsumer(clang::CompilerInstance &compiler,
                                                        llvm::StringRef file) override {
    compiler.setOutputStream(std::make_unique<llvm::raw_svector_ostream>(assembly));
    compiler.getCodeGenOpts().PassBuilderCallbacks.emplace_back([this](llvm::PassBuilder &builder) {
      builder.registerPipelineStartEPCallback(
          [this](llvm::ModulePassManager &passes, llvm::OptimizationLevel) {
            passes.addPass(LineTablePass(source.origins));
          });
    });
    // The back end frees the AST, so the signatures are read first.
    std::vector<std::unique_ptr<clang::ASTConsumer>> consumers;
    consumers.push_back(std::make_unique<SignatureCollector>(result.functions));
    consumers.push_back(EmitAssemblyAction::CreateASTConsumer(compiler, file));
    if (!consumers.back())
      return nullptr;
    return std::make_unique<clang::MultiplexConsumer>(std::move(consumers));
  }

private:
  const Source &source;
  Compilation &result;
  llvm::SmallVectorImpl<char> &assembly;
};

std::vector<std::string> commandLine(const Source &source, const std::string &path) {
  // The audit finds loops by the comments of verbose assembly. Without carets, Clang prints nothing
  // of its own. A compilation unit id would make the bytes depend on this list.
  std::vector<std::string> arguments = {"clang",
                                        "-S",
                                        "-ffp-contract=fast-honor-pragmas",
                                        "-fverbose-asm",
                                        "-fno-caret-diagnostics",
                                        "-fuse-cuid=none",
                                        "--cuda-device-only",
                                        "-nogpuinc",
                                        "-nogpulib",
                                        "-nostdinc",
                                        "--offload-arch=" + source.target};
  if (const hkc::Target *target = hkc::findTarget(source.target)) {
    std::string flags = target->flags.str() + source.flags;
    for (llvm::StringRef flag : llvm::split(flags, ' '))
      arguments.emplace_back(flag);
  }
  if (hkc::isAmd(source.target))
    llvm::append_values(arguments, "-xhip", "--no-gpu-bundle-output", "-gline-tables-only",
                        "-gdwarf-4", "-fdebug-compilation-dir=.");
  else
    llvm::append_values(arguments, "-xcuda", "--cuda-path-ignore-env", "-Wno-unknown-cuda-version");
  arguments.push_back(path);
  return arguments;
}

/// Where a block ends in two branches, LLVM 22 counts a wait state for the second on the path of
/// the first too. This supplies it.
std::string padDoubleBranches(llvm::StringRef assembly) {
  std::string padded;
  size_t conditional = std::string::npos;
  for (llvm::StringRef line : llvm::split(assembly, '\n')) {
    if (line.starts_with("\ts_branch") && conditional != std::string::npos)
      padded.insert(conditional, "\ts_nop 0\n");
    if (line.starts_with("\t") && line.size() > 1 && llvm::isAlpha(line[1]))
      conditional = line.starts_with("\ts_cbranch") ? padded.size() : std::string::npos;
    padded.append(line).push_back('\n');
  }
  padded.pop_back();
  return padded;
}

} // namespace

Compilation hkc::toolchain::compile(const Source &source) {
  registerBackEnds();
  auto memory = llvm::makeIntrusiveRefCnt<llvm::vfs::InMemoryFileSystem>();
  (void)memory->setCurrentWorkingDirectory("/");
  memory->addFile(source.name, 0, llvm::MemoryBuffer::getMemBuffer(source.text));
  auto files = llvm::makeIntrusiveRefCnt<clang::FileManager>(clang::FileSystemOptions(), memory);

  Compilation result;
  llvm::SmallString<0> assembly;
  MessageCollector collector(result.messages);
  clang::tooling::ToolInvocation invocation(
      commandLine(source, source.name), std::make_unique<CompileAction>(source, result, assembly),
      files.get());
  invocation.setDiagnosticConsumer(&collector);

  std::shared_lock lock(processMutex());
  bool succeeded = false;
  // LLVM's back ends end the process on some inputs; this makes that a message like any other.
  std::optional<std::string> crash = recoverFrom([&] { succeeded = invocation.run(); });
  if (crash && !crash->empty())
    result.messages.push_back({.text = *crash});

  if (succeeded && collector.getNumErrors() == 0)
    result.assembly = padDoubleBranches(assembly);
  else if (crash || collector.getNumErrors() == 0)
    result.messages.push_back({.text = "Clang stopped while compiling for " + source.target});
  return result;
}
