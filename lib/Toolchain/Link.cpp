// From AMDGCN assembly to a code object, with LLVM's assembler and LLD.

#include "ScratchFile.h"
#include "Targets.h"
#include "hkc/Toolchain/Compile.h"
#include "hkc/Toolchain/Recovery.h"

#include "lld/Common/Driver.h"
#include "llvm/MC/MCAsmBackend.h"
#include "llvm/MC/MCAsmInfo.h"
#include "llvm/MC/MCCodeEmitter.h"
#include "llvm/MC/MCContext.h"
#include "llvm/MC/MCInstrInfo.h"
#include "llvm/MC/MCObjectFileInfo.h"
#include "llvm/MC/MCObjectWriter.h"
#include "llvm/MC/MCParser/MCAsmParser.h"
#include "llvm/MC/MCParser/MCTargetAsmParser.h"
#include "llvm/MC/MCRegisterInfo.h"
#include "llvm/MC/MCStreamer.h"
#include "llvm/MC/MCSubtargetInfo.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Support/SourceMgr.h"

#include <fcntl.h>
#include <thread>
#include <unistd.h>

LLD_HAS_DRIVER(elf)

using namespace llvm;
using namespace hkc::toolchain;

static Expected<std::string> assemble(StringRef chip, StringRef assembly) {
  Triple triple("amdgcn-amd-amdhsa");
  std::string errors;
  const Target *target = TargetRegistry::lookupTarget(triple, errors);
  if (!target)
    return createStringError(errors);

  raw_string_ostream errorStream(errors);
  SourceMgr sources;
  sources.AddNewSourceBuffer(MemoryBuffer::getMemBufferCopy(assembly, "<assembly>"), SMLoc());
  sources.setDiagHandler(
      [](const SMDiagnostic &message, void *stream) {
        message.print(nullptr, *static_cast<raw_ostream *>(stream), /*ShowColors=*/false);
      },
      &errorStream);

  MCTargetOptions options;
  std::unique_ptr<MCRegisterInfo> registers(target->createMCRegInfo(triple));
  std::unique_ptr<MCAsmInfo> syntax(target->createMCAsmInfo(*registers, triple, options));
  std::unique_ptr<MCSubtargetInfo> subtarget(target->createMCSubtargetInfo(triple, chip, ""));
  std::unique_ptr<MCInstrInfo> instructions(target->createMCInstrInfo());
  MCContext context(triple, syntax.get(), registers.get(), subtarget.get(), &sources, &options);
  std::unique_ptr<MCObjectFileInfo> sections(target->createMCObjectFileInfo(context, /*PIC=*/true));
  context.setObjectFileInfo(sections.get());
  context.setCompilationDir(".");

  SmallString<0> object;
  raw_svector_ostream stream(object);
  std::unique_ptr<MCAsmBackend> backEnd(
      target->createMCAsmBackend(*subtarget, *registers, options));
  std::unique_ptr<MCObjectWriter> writer = backEnd->createObjectWriter(stream);
  std::unique_ptr<MCStreamer> streamer(target->createMCObjectStreamer(
      triple, context, std::move(backEnd), std::move(writer),
      std::unique_ptr<MCCodeEmitter>(target->createMCCodeEmitter(*instructions, context)),
      *subtarget));
  std::unique_ptr<MCAsmParser> parser(createMCAsmParser(sources, context, *streamer, *syntax));
  std::unique_ptr<MCTargetAsmParser> targetParser(
      target->createMCAsmParser(*subtarget, *parser, *instructions, options));
  parser->setTargetParser(*targetParser);
  if (parser->Run(/*NoInitialTextSection=*/false) || context.hadError())
    return createStringError("the assembler refused the code:\n" + StringRef(errors).rtrim());
  return object.str().str();
}

static Expected<std::string> assembleAndLink(StringRef target, StringRef assembly) {
  Expected<std::string> object = assemble(target, assembly);
  if (!object)
    return object;
  // LLD reads only real files.
  ScratchFile input;
  if (Error error = input.create("o", *object))
    return error;

  static bool canRun = true;
  if (!canRun)
    return createStringError("the linker has crashed in this process, and cannot run again");
  // To write a regular file, it would take over the process's signals for good.
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0)
    return createStringError("cannot make a pipe for the linker: " + errnoAsErrorCode().message());
  SmallString<0> code;
  std::thread reader([&] { consumeError(sys::fs::readNativeFileToEOF(ends[0], code)); });
  std::string errors, output = "/proc/self/fd/" + std::to_string(ends[1]);
  raw_string_ostream stream(errors);
  lld::Result result = lld::lldMain(
      {"ld.lld", "-shared", "--no-undefined", "--threads=1", input.path(), "-o", output.c_str()},
      stream, stream, {{lld::Gnu, &lld::elf::link}});
  close(ends[1]);
  reader.join();
  close(ends[0]);
  canRun = result.canRunAgain;
  setOptions();
  if (result.retCode != 0)
    return createStringError("the linker refused the code:\n" + StringRef(errors).rtrim());
  return code.str().str();
}

Expected<std::string> hkc::toolchain::link(StringRef target, StringRef assembly) {
  registerBackEnds();
  // Outside the recovery, so that a crash does not leave it locked.
  std::scoped_lock lock(processMutex());
  std::optional<Expected<std::string>> code;
  if (auto crash = recoverFrom([&] { code.emplace(assembleAndLink(target, assembly)); }))
    return createStringError("the assembler stopped on the code for " + target + ". " + *crash);
  return std::move(*code); // NOLINT(bugprone-unchecked-optional-access): the action returned.
}
