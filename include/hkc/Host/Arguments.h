// From a command line's `PARAM=VALUE` words to the arguments of a launch, and back to files.

#ifndef HKC_HOST_ARGUMENTS_H
#define HKC_HOST_ARGUMENTS_H

#include "hkc/Bundle/Binding.h"
#include "hkc/Host/Compare.h"
#include "hkc/Host/TensorFile.h"

namespace hkc {

/// The text of each `PARAM=VALUE`, by parameter.
using Assignments = std::map<std::string, std::string>;
/// The value of each `-D NAME=INT`.
using Defines = std::map<std::string, int64_t>;

llvm::Expected<Assignments> parseAssignments(llvm::ArrayRef<std::string> words);
llvm::Expected<Defines> parseDefines(llvm::ArrayRef<std::string> words);
llvm::Expected<HkcArgument> parseScalar(const bundle::Parameter &parameter, llvm::StringRef text);
/// The index of a parameter that the caller may give.
llvm::Expected<uint32_t> findUserParameter(const bundle::Entry &entry, llvm::StringRef name);

/// Takes the files of a run through the guard.
llvm::Error claimFiles(const bundle::Entry &entry, const Assignments &assignments);

/// What the user said of an entry's arguments.
struct Inputs {
  Assignments assignments;
  /// Sizes, or the values that the entry was compiled for.
  Defines defines;
  /// Files that were already read for their shapes, by parameter.
  std::map<std::string, Tensor> tensors;
};

/// One entry's arguments, in host memory. The entry must outlive them.
class Arguments {
public:
  /// Reads and converts the files, and checks all shapes. Tensors with no file get a shape alone.
  static llvm::Expected<Arguments> bind(const bundle::Entry &entry, Inputs inputs);

  /// Gives those tensors memory: seeded random values for inputs, and poison for outputs.
  llvm::Error fill(uint64_t seed);
  llvm::Expected<Arguments> copy() const;
  /// The same, but it borrows the tensors that are only read. With `zeroed`, `out` tensors hold
  /// zeros.
  llvm::Expected<Arguments> copyOutputs(bool zeroed = false) const;

  /// By parameter index, as the runtime takes them. Until `fill`, a tensor's data may be null.
  llvm::ArrayRef<HkcArgument> list() const { return arguments; }
  const bundle::Binding &binding() const { return bound; }
  const bundle::Entry &entry() const { return *bound.entry; }
  /// Null for a scalar, a size, a temp, or a tensor without memory of its own.
  const Tensor *tensor(size_t parameter) const;

  /// Compares every written tensor with that of `expected`. The error lists the first mismatches.
  llvm::Error compareWith(const Arguments &expected, const Tolerance &tolerance) const;
  /// Whether an element of an `out` tensor is poison, which the kernel may have written too.
  bool holdsPoison() const;
  /// Warns of those that nothing wrote. `again` has been through the same run, from zeroed outputs.
  void warnOfUnwritten(const Arguments &again) const;
  /// Leaves a tensor's file as it is.
  void dropOutput(size_t parameter);
  /// Writes every `out` and `inout` tensor that was given a file, or none of them.
  llvm::Error writeOutputs() const;

private:
  llvm::Error take(size_t parameter, Inputs &inputs);
  llvm::Error write(size_t parameter, const TensorPath &path, FileSet &files) const;
  void own(size_t parameter, Tensor tensor);
  llvm::Expected<Arguments> copyTensors(bool withInputs, bool zeroed) const;

  std::vector<HkcArgument> arguments;
  bundle::Binding bound;
  std::map<size_t, Tensor> tensors;
  std::map<size_t, TensorPath> outputs;
  /// `inout` tensors as they were read, if that was in another type.
  std::map<size_t, Tensor> originals;
};

} // namespace hkc

#endif
