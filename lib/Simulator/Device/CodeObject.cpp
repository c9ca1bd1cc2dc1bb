// Loads an AMDGPU code object: segments, relocations, kernel descriptors and metadata.

#include "Device/CodeObject.h"
#include "Device/Disassembler.h"
#include "Isa/Opcodes.h"

#include "llvm/BinaryFormat/MsgPackReader.h"
#include "llvm/DebugInfo/DWARF/DWARFContext.h"
#include "llvm/Object/ELFObjectFile.h"
#include "llvm/Support/AMDHSAKernelDescriptor.h"

#include <mutex>

using namespace llvm;

namespace hkc::sim {

using Elf = object::ELF64LEFile;

struct CodeObject::File {
  std::vector<char> bytes;
  std::unique_ptr<object::ObjectFile> object;
  std::mutex mutex; ///< DWARFContext parses lazily.
  std::unique_ptr<DWARFContext> dwarf;
};

/// No code object comes near these; they bound what a damaged header can ask for.
constexpr uint64_t largestImage = uint64_t(1) << 32, mostArgumentBytes = 1 << 20;
/// For a kernel that recurses or calls through pointers.
constexpr unsigned dynamicStackBytes = 16 << 10;

/// HIP passes images without a size. The linker puts the section table last.
static uint64_t measureElf(StringRef image) {
  auto header = loadBytes<ELF::Elf64_Ehdr>(image.begin());
  return std::max(header.e_shoff + uint64_t(header.e_shnum) * header.e_shentsize,
                  header.e_phoff + uint64_t(header.e_phnum) * header.e_phentsize);
}

constexpr StringLiteral bundleMagic = "__CLANG_OFFLOAD_BUNDLE__";

/// The entry for an architecture, or an empty string.
static StringRef findInBundle(StringRef bundle, StringRef architecture) {
  uint64_t position = bundleMagic.size();
  auto next = [&] {
    StringRef field = bundle.substr(position, 8);
    position += 8;
    return field.size() == 8 ? loadBytes<uint64_t>(field.data()) : 0;
  };
  for (uint64_t count = std::min<uint64_t>(next(), 256); count > 0; --count) {
    uint64_t offset = next(), size = next(), length = std::min<uint64_t>(next(), 256);
    if (bundle.substr(position, length).contains(architecture))
      return bundle.substr(offset, size);
    position += length;
  }
  return {};
}

/// A value in the metadata. LLVM's msgpack::Document crashes on a damaged map key.
struct MetadataNode {
  uint64_t number = 0;
  StringRef text;
  std::vector<MetadataNode> children; ///< A map's keys and values alternate.

  bool read(msgpack::Reader &reader, unsigned depth = 0) {
    constexpr unsigned deepest = 16;
    msgpack::Object object;
    if (depth > deepest || !expectedToOptional(reader.read(object)).value_or(false))
      return false;
    if (object.Kind == msgpack::Type::UInt)
      number = object.UInt;
    if (object.Kind == msgpack::Type::String)
      text = object.Raw;
    bool isMap = object.Kind == msgpack::Type::Map;
    if (isMap || object.Kind == msgpack::Type::Array)
      while (children.size() < object.Length * (isMap ? 2 : 1))
        if (!children.emplace_back().read(reader, depth + 1))
          return false;
    return true;
  }

  const MetadataNode &operator[](StringRef key) const {
    static const MetadataNode absent;
    for (size_t i = 0; i + 1 < children.size(); i += 2)
      if (children[i].text == key)
        return children[i + 1];
    return absent;
  }
};

class Loader {
public:
  Loader(CodeObject &code, const Elf &elf) : code(code), elf(elf) {}

  Error run() {
    for (auto stage : {&Loader::checkSections, &Loader::mapSegments, &Loader::relocate,
                       &Loader::decode, &Loader::readSymbols, &Loader::readMetadata})
      if (Error error = (this->*stage)())
        return error;
    return Error::success();
  }

private:
  uint8_t *at(uint64_t address, uint64_t size) {
    bool inside =
        address < largestImage && code.getRange().contains(code.getBase() + address, size);
    return inside ? toPointer(code.getBase() + address) : nullptr;
  }

  Error checkSections();
  Error mapSegments();
  Error relocate();
  Error decode();
  Error readSymbols();
  Error readDescriptor(StringRef name, uint64_t address);
  Error readMetadata();
  Error describeKernel(const MetadataNode &node);

  CodeObject &code;
  const Elf &elf;
  Elf::Elf_Shdr_Range sections;
};

/// Decoding code and unpacking debug information take as much memory as the headers claim.
Error Loader::checkSections() {
  constexpr uint64_t mostCompression = 64;
  if (Error error = elf.sections().moveInto(sections))
    return error;
  uint64_t room = elf.getBufSize() * mostCompression;
  for (const auto &section : sections) {
    if (!(section.sh_flags & (ELF::SHF_EXECINSTR | ELF::SHF_COMPRESSED)))
      continue;
    auto contents = elf.getSectionContents(section);
    if (!contents)
      return contents.takeError();
    if (!(section.sh_flags & ELF::SHF_COMPRESSED) || contents->size() < sizeof(ELF::Elf64_Chdr))
      continue;
    uint64_t size = loadBytes<ELF::Elf64_Chdr>(contents->data()).ch_size;
    if (size > room)
      return createStringError("a compressed section is too large");
    room -= size;
  }
  return Error::success();
}

Error Loader::mapSegments() {
  auto segments = elf.program_headers();
  if (!segments)
    return segments.takeError();
  uint64_t size = 0;
  for (const auto &segment : *segments)
    if (segment.p_type == ELF::PT_LOAD) {
      if (segment.p_vaddr > largestImage || segment.p_memsz > largestImage ||
          segment.p_filesz > segment.p_memsz)
        return createStringError("a segment is too large");
      size = std::max<uint64_t>(size, segment.p_vaddr + segment.p_memsz);
    }
  if (size == 0)
    return createStringError("it has no segments to load; link it with ld.lld -shared");
  code.image = Mapping::create(size);
  if (!code.image)
    return createStringError("there is no memory for it");
  for (const auto &segment : *segments)
    if (segment.p_type == ELF::PT_LOAD) {
      auto contents = elf.getSegmentContents(segment);
      if (!contents)
        return contents.takeError();
      llvm::copy(*contents, toPointer(code.getBase() + segment.p_vaddr));
    }
  return Error::success();
}

Error Loader::relocate() {
  for (const auto &section : sections) {
    if (section.sh_type != ELF::SHT_RELA || !(section.sh_flags & ELF::SHF_ALLOC))
      continue;
    auto relocations = elf.relas(section);
    if (!relocations)
      return relocations.takeError();
    for (const auto &relocation : *relocations) {
      uint64_t value = code.getBase() + relocation.r_addend;
      unsigned type = relocation.getType(false);
      if (type == ELF::R_AMDGPU_ABS64) {
        auto symbol = elf.getEntry<Elf::Elf_Sym>(section.sh_link, relocation.getSymbol(false));
        if (!symbol)
          return symbol.takeError();
        if ((*symbol)->isUndefined())
          return createStringError("it uses a symbol that it does not define");
        value += (*symbol)->st_value;
      } else if (type != ELF::R_AMDGPU_RELATIVE64) {
        return createStringError("it has a relocation of type %u", type);
      }
      uint8_t *place = at(relocation.r_offset, 8);
      if (!place)
        return createStringError("a relocation lies outside the image");
      storeBytes(place, value);
    }
  }
  return Error::success();
}

Error Loader::decode() {
  Disassembler disassembler(code.chip.architecture);
  auto append = [&](uint64_t address, unsigned size, uint16_t immediate, const std::string &text) {
    Instruction blank{.size = uint8_t(size), .address = uint32_t(address), .immediate = immediate};
    for (Instruction &in : parseInstructions(text, code.chip.architecture, blank)) {
      in.index = code.texts.size();
      code.instructions.push_back(in);
      code.texts.push_back(text);
    }
  };
  uint64_t end = 0;
  for (const auto &section : sections) {
    if (!(section.sh_flags & ELF::SHF_EXECINSTR) || section.sh_size == 0)
      continue;
    const uint8_t *bytes = at(section.sh_addr, section.sh_size);
    if (!bytes || section.sh_addr < end)
      return createStringError("a code section lies outside the image");
    end = section.sh_addr + section.sh_size;
    code.instructions.reserve(code.instructions.size() + section.sh_size / 4 + 1);
    for (uint64_t offset = 0; offset + 4 <= section.sh_size;) {
      std::string text;
      unsigned size = disassembler.read({bytes + offset, section.sh_size - offset}, text);
      append(section.sh_addr + offset, size, loadBytes<uint16_t>(bytes + offset), text);
      offset += size;
    }
  }
  // Running off the end, or branching astray, leads here and faults.
  append(end, 4, 0, "(no instruction)");
  for (Instruction &in : code.instructions)
    if (in.is(Branch)) {
      const Instruction *target =
          code.findInstruction(int64_t(in.address) + 4 + 4 * signExtend(in.immediate, 16));
      in.target = (target ? target : &code.instructions.back())->index;
    }
  return Error::success();
}

Error Loader::readSymbols() {
  for (const auto &section : sections) {
    if (section.sh_type != ELF::SHT_DYNSYM)
      continue;
    auto symbols = elf.symbols(&section);
    if (!symbols)
      return symbols.takeError();
    auto names = elf.getStringTableForSymtab(section);
    if (!names)
      return names.takeError();
    for (const auto &symbol : *symbols) {
      StringRef name;
      if (Error error = symbol.getName(*names).moveInto(name))
        return error;
      if (symbol.getType() != ELF::STT_OBJECT || symbol.isUndefined())
        continue;
      if (name.consume_back(".kd")) {
        if (Error error = readDescriptor(name, symbol.st_value))
          return error;
      } else if (uint8_t *place = at(symbol.st_value, symbol.st_size)) {
        code.variables.emplace_back(name,
                                    Range{toAddress(place), toAddress(place) + symbol.st_size});
      }
    }
  }
  return Error::success();
}

Error Loader::readDescriptor(StringRef name, uint64_t address) {
  using namespace amdhsa;
  const uint8_t *bytes = at(address, sizeof(kernel_descriptor_t));
  if (!bytes)
    return createStringError("a kernel descriptor lies outside the image");
  auto descriptor = loadBytes<kernel_descriptor_t>(bytes);
  uint32_t first = descriptor.compute_pgm_rsrc1, second = descriptor.compute_pgm_rsrc2;

  Kernel &kernel = code.kernels.emplace_back();
  kernel.code = &code;
  kernel.name = name;
  kernel.argumentBytes = descriptor.kernarg_size;
  kernel.ldsBytes = descriptor.group_segment_fixed_size;
  kernel.properties = descriptor.kernel_code_properties;
  kernel.privateBytes =
      roundUp(descriptor.private_segment_fixed_size, 16) +
      (kernel.properties & KERNEL_CODE_PROPERTY_USES_DYNAMIC_STACK ? dynamicStackBytes : 0);
  kernel.registers =
      8 * (AMDHSA_BITS_GET(first, COMPUTE_PGM_RSRC1_GRANULATED_WORKITEM_VGPR_COUNT) + 1);
  kernel.vgprs = std::min<unsigned>(
      kernel.registers,
      4 * (AMDHSA_BITS_GET(descriptor.compute_pgm_rsrc3, COMPUTE_PGM_RSRC3_GFX90A_ACCUM_OFFSET) +
           1));
  if (isRdna(code.chip.architecture)) {
    if (!(kernel.properties & KERNEL_CODE_PROPERTY_ENABLE_WAVEFRONT_SIZE32))
      return createStringError(
          "kernel '" + name + "' has waves of 64, and only waves of 32 are simulated on this chip");
    kernel.vgprs = kernel.registers;
  }
  kernel.scalars =
      8 * (AMDHSA_BITS_GET(first, COMPUTE_PGM_RSRC1_GRANULATED_WAVEFRONT_SGPR_COUNT) + 1);
  kernel.floatMode = first >> COMPUTE_PGM_RSRC1_FLOAT_ROUND_MODE_32_SHIFT & 255;
  kernel.userScalars = AMDHSA_BITS_GET(second, COMPUTE_PGM_RSRC2_GFX6_GFX120_USER_SGPR_COUNT);
  kernel.threadIdAxes = AMDHSA_BITS_GET(second, COMPUTE_PGM_RSRC2_ENABLE_VGPR_WORKITEM_ID) + 1;
  for (unsigned axis = 0; axis < 3; ++axis)
    kernel.wantsWorkgroupId[axis] =
        second >> (COMPUTE_PGM_RSRC2_ENABLE_SGPR_WORKGROUP_ID_X_SHIFT + axis) & 1;
  kernel.preloadCount = AMDHSA_BITS_GET(descriptor.kernarg_preload, KERNARG_PRELOAD_SPEC_LENGTH);
  kernel.preloadOffset = AMDHSA_BITS_GET(descriptor.kernarg_preload, KERNARG_PRELOAD_SPEC_OFFSET);

  // Firmware that preloads arguments skips the prologue that would load them.
  constexpr unsigned preloadPrologueBytes = 256, mostPrivateBytes = 1 << 18;
  const Instruction *entry =
      code.findInstruction(address + descriptor.kernel_code_entry_byte_offset +
                           (kernel.preloadCount ? preloadPrologueBytes : 0));
  if (!entry || kernel.argumentBytes > mostArgumentBytes ||
      kernel.privateBytes > mostPrivateBytes || kernel.registers > alignTo(kernel.vgprs + 256, 8))
    return createStringError("the descriptor of kernel '" + name + "' is damaged");
  kernel.entry = entry->index;
  return Error::success();
}

Error Loader::describeKernel(const MetadataNode &node) {
  for (Kernel &kernel : code.kernels) {
    if (kernel.name + ".kd" != node[".symbol"].text)
      continue;
    if (uint64_t threads = node[".max_flat_workgroup_size"].number)
      kernel.maxThreads = std::min<uint64_t>(threads, Chip::maxWorkgroupSize);
    // A descriptor may leave the size of the arguments unspecified, as 0.
    bool isSpecified = kernel.argumentBytes != 0;
    if (!isSpecified)
      kernel.argumentBytes = std::min(node[".kernarg_segment_size"].number, mostArgumentBytes);
    for (const MetadataNode &argument : node[".args"].children) {
      uint64_t offset = argument[".offset"].number;
      uint64_t size = argument[".size"].number;
      uint64_t room = isSpecified ? kernel.argumentBytes : mostArgumentBytes;
      if (offset > room || size > room - offset)
        return createStringError("the metadata of kernel '" + kernel.name + "' is damaged");
      kernel.argumentBytes = std::max<unsigned>(kernel.argumentBytes, offset + size);
      kernel.arguments.push_back(
          {argument[".value_kind"].text.str(), unsigned(offset), unsigned(size)});
    }
  }
  return Error::success();
}

Error Loader::readMetadata() {
  for (const auto &section : sections) {
    if (section.sh_type != ELF::SHT_NOTE)
      continue;
    Error damaged = Error::success();
    std::vector<StringRef> blobs;
    for (auto note : elf.notes(section, damaged))
      if (note.getType() == ELF::NT_AMDGPU_METADATA)
        blobs.push_back(note.getDescAsStringRef(4));
    if (damaged)
      return damaged;
    for (StringRef blob : blobs) {
      msgpack::Reader reader(blob);
      MetadataNode root;
      if (!root.read(reader))
        return createStringError("its metadata is damaged");
      for (const MetadataNode &kernel : root["amdhsa.kernels"].children)
        if (Error error = describeKernel(kernel))
          return error;
    }
  }
  return Error::success();
}

CodeObject::CodeObject(const Chip &chip) : chip(chip), file(std::make_unique<File>()) {}
CodeObject::~CodeObject() = default;

std::shared_ptr<CodeObject> CodeObject::load(const void *image, size_t size, const Chip &chip,
                                             std::string &error, bool &isForOtherChip) {
  auto fail = [&](const Twine &reason) {
    error = ("cannot load the code object: " + reason).str();
    return nullptr;
  };
  StringRef architecture = getName(chip.architecture);
  StringRef bytes(static_cast<const char *>(image), size ? size : largestImage);
  auto startsWith = [&](StringRef magic) {
    // This stops at the first difference, and so reads no further into a short string.
    return bytes.size() >= magic.size() &&
           std::mismatch(magic.begin(), magic.end(), bytes.begin()).first == magic.end();
  };
  isForOtherChip = false;
  if (startsWith(bundleMagic)) {
    bytes = findInBundle(bytes, architecture);
    isForOtherChip = bytes.empty();
    if (isForOtherChip)
      return fail("the offload bundle has no code for " + architecture);
  }
  if (!startsWith(ELF::ElfMagic) || bytes.size() < sizeof(ELF::Elf64_Ehdr))
    return fail("it is neither an ELF file nor an uncompressed offload bundle");
  if (bytes.size() == largestImage)
    bytes = bytes.take_front(measureElf(bytes));
  if (bytes.size() >= largestImage)
    return fail("its ELF header is damaged");

  std::shared_ptr<CodeObject> code(new CodeObject(chip));
  File &file = *code->file;
  file.bytes.assign(bytes.begin(), bytes.end());
  MemoryBufferRef buffer({file.bytes.data(), file.bytes.size()}, "code object");
  if (Error failure = object::ObjectFile::createELFObjectFile(buffer).moveInto(file.object))
    return fail(toString(std::move(failure)));
  const auto *elf = dyn_cast<object::ELF64LEObjectFile>(file.object.get());
  if (!elf || elf->getELFFile().getHeader().e_machine != ELF::EM_AMDGPU)
    return fail("it is not for an AMD GPU");
  using Machine = std::pair<unsigned, StringRef>;
  StringRef target = "another architecture";
  for (auto [machine, name] : {Machine{ELF::EF_AMDGPU_MACH_AMDGCN_GFX90A, "gfx90a"},
                               {ELF::EF_AMDGPU_MACH_AMDGCN_GFX942, "gfx942"},
                               {ELF::EF_AMDGPU_MACH_AMDGCN_GFX950, "gfx950"},
                               {ELF::EF_AMDGPU_MACH_AMDGCN_GFX1100, "gfx1100"},
                               {ELF::EF_AMDGPU_MACH_AMDGCN_GFX1151, "gfx1151"},
                               {ELF::EF_AMDGPU_MACH_AMDGCN_GFX1201, "gfx1201"}})
    if (machine == (elf->getELFFile().getHeader().e_flags & ELF::EF_AMDGPU_MACH))
      target = name;
  isForOtherChip = target != architecture;
  if (isForOtherChip)
    return fail("it is for " + target + ", and the simulated " + chip.productName + " is " +
                architecture + "; HKC_SIM_CHIP chooses the chip");
  if (Error failure = Loader(*code, elf->getELFFile()).run())
    return fail(toString(std::move(failure)));
  code->sites.resize(code->instructions.size());
  return code;
}

const Instruction *CodeObject::findInstruction(uint64_t address) const {
  auto found =
      partition_point(instructions, [&](const Instruction &in) { return in.address < address; });
  return found != instructions.end() && found->address == address ? &*found : nullptr;
}

const Kernel *CodeObject::findKernel(std::string_view name) const {
  auto found = find_if(kernels, [&](const Kernel &kernel) { return kernel.name == name; });
  return found == kernels.end() ? nullptr : &*found;
}

Range CodeObject::findVariable(std::string_view name) const {
  for (const auto &[variable, range] : variables)
    if (variable == name)
      return range;
  return {};
}

SourceLocation CodeObject::getLocation(const Instruction &in) const {
  std::lock_guard lock(file->mutex);
  if (!file->dwarf)
    file->dwarf = DWARFContext::create(*file->object, DWARFContext::ProcessDebugRelocations::Ignore,
                                       nullptr, "", consumeError, consumeError);
  DILineInfoSpecifier wanted(DILineInfoSpecifier::FileLineInfoKind::RelativeFilePath,
                             DINameKind::None);
  // The compiler gives line 0 to code that it merged or made up. Such code, and a helper's that has
  // lost its caller, counts towards the nearest line before it.
  constexpr unsigned furthest = 64;
  SourceLocation innermost;
  for (unsigned back = 0; back <= std::min(in.index, furthest); ++back) {
    DIInliningInfo frames = file->dwarf->getInliningInfoForAddress(
        {instructions[in.index - back].address, object::SectionedAddress::UndefSection}, wanted);
    for (unsigned i = 0; i < frames.getNumberOfFrames(); ++i) {
      const DILineInfo &frame = frames.getFrame(i);
      if (frame.Line == 0)
        continue;
      if (StringRef(frame.FileName).ends_with(".tile"))
        return {frame.FileName, frame.Line, frame.Column};
      if (innermost.line == 0)
        innermost = {frame.FileName, frame.Line, frame.Column};
    }
    if (frames.getNumberOfFrames() == 0 ||
        (innermost.line && frames.getFrame(frames.getNumberOfFrames() - 1).Line))
      break;
  }
  return innermost;
}

} // namespace hkc::sim
