// Chooses a tensor file's format by its name.

#include "hkc/Host/TensorFile.h"

#include "hkc/Host/Errors.h"

#include "llvm/Support/FileSystem.h"

using namespace llvm;
using namespace hkc;

TensorPath TensorPath::parse(StringRef text, StringRef parameter) {
  constexpr StringLiteral ending = ".safetensors:";
  size_t at = text.rfind_insensitive(ending);
  if (at != StringRef::npos && at + ending.size() < text.size())
    return {text.take_front(at + ending.size() - 1).str(), text.substr(at + ending.size()).str()};
  StringRef file = text.rtrim(':');
  return file.ends_with_insensitive(ending.drop_back()) ? TensorPath{file.str(), parameter.str()}
                                                        : TensorPath{text.str(), ""};
}

Error TensorPath::note(StringRef parameter) const {
  return noteInput({file, "'" + parameter.str() + "'", name});
}

Error TensorPath::claim(StringRef parameter) const {
  return claimOutput({file, "'" + parameter.str() + "'", name},
                     name.empty() ? FileFormat::Npy : FileFormat::Safetensors);
}

Expected<Tensor> TensorPath::read() const {
  // A device, such as /dev/zero, might never end.
  if (sys::fs::get_file_type(file) == sys::fs::file_type::character_file)
    return fault("cannot read '" + file + "': it is a device");
  // Mapped, because a checkpoint may be far larger than the one tensor wanted from it.
  auto buffer = MemoryBuffer::getFile(file, /*IsText=*/false, /*RequiresNullTerminator=*/false);
  if (!buffer)
    return fault("cannot read '" + file + "': " + buffer.getError().message());
  StringRef bytes = (*buffer)->getBuffer();
  Expected<Tensor> tensor = name.empty() ? parseNpy(bytes) : parseSafetensors(bytes, name);
  if (!tensor)
    return fault("cannot read '" + file + "': " + toString(tensor.takeError()));
  return tensor;
}

Error TensorPath::write(const Tensor &tensor, FileSet &files) const {
  if (!name.empty() && !files.contains(file) && sys::fs::is_regular_file(file)) {
    HKC_LET(buffer, readFile(file, UINT64_MAX));
    files[file] = buffer->getBuffer();
  }
  Expected<std::string> bytes =
      name.empty() ? printNpy(tensor) : printSafetensors(files[file], name, tensor);
  if (!bytes)
    return fault("cannot write '" + file + "': " + toString(bytes.takeError()));
  files[file] = std::move(*bytes);
  return Error::success();
}
