// Builds, checks and saves the arguments of a launch.

#include "hkc/Host/Arguments.h"

#include "hkc/Bundle/World.h"
#include "hkc/Host/Conversion.h"
#include "hkc/Host/Errors.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/xxhash.h"

using namespace llvm;
using namespace hkc;

/// Decimal, or hexadecimal after `0x`. A leading zero does not mean octal.
template <typename Integer>
static bool parseInteger(StringRef text, Integer &value) {
  text.consume_front("+");
  return !text.getAsInteger(text.ltrim('-').starts_with_insensitive("0x") ? 0 : 10, value);
}

Expected<Assignments> hkc::parseAssignments(ArrayRef<std::string> words) {
  Assignments assignments;
  for (StringRef word : words) {
    auto [name, value] = word.split('=');
    if (name.empty() || value.empty())
      return usageError("expected PARAM=VALUE, but found '" + word + "'");
    if (!assignments.emplace(name, value).second)
      return usageError("'" + name + "' is given twice");
  }
  return assignments;
}

Expected<Defines> hkc::parseDefines(ArrayRef<std::string> words) {
  Defines defines;
  for (StringRef word : words) {
    auto [name, value] = word.split('=');
    if (name.empty() || !parseInteger(value, defines[name.str()]))
      return usageError("-D takes NAME=INT, but found '" + word + "'");
  }
  return defines;
}

Expected<HkcArgument> hkc::parseScalar(const bundle::Parameter &parameter, StringRef text) {
  int64_t integer = 0;
  uint64_t large = 0;
  double real = 0;
  if (bundle::isFloat(parameter.type)) {
    if (to_float(text, real))
      return hkcFloatArgument(real);
  } else if (parseInteger(text, integer)) {
    return hkcIntArgument(integer);
  } else if (parseInteger(text, large)) {
    return hkcUintArgument(large);
  } else if (parameter.type == HKC_BOOL &&
             (text.equals_insensitive("true") || text.equals_insensitive("false"))) {
    return hkcIntArgument(text.equals_insensitive("true"));
  }
  return usageError("'" + parameter.name + "' is a scalar of type " +
                    StringRef(bundle::typeName(parameter.type)) + ", which '" + text + "' is not");
}

Error hkc::claimFiles(const bundle::Entry &entry, const Assignments &assignments) {
  for (const bundle::Parameter &parameter : entry.parameters) {
    auto text = assignments.find(parameter.name);
    if (!parameter.isTensor() || text == assignments.end())
      continue;
    TensorPath path = TensorPath::parse(text->second, parameter.name);
    if (parameter.role != HKC_ROLE_OUT)
      HKC_RETURN_IF_ERROR(path.note(parameter.name));
    if (parameter.isWritten())
      HKC_RETURN_IF_ERROR(path.claim(parameter.name));
  }
  return Error::success();
}

void Arguments::own(size_t parameter, Tensor tensor) {
  arguments[parameter] = hkcTensorArgument(tensor.view());
  tensors.insert_or_assign(parameter, std::move(tensor));
}

Error Arguments::take(size_t index, Inputs &inputs) {
  const bundle::Parameter &parameter = entry().parameters[index];
  const std::string &text = inputs.assignments[parameter.name];
  if (!parameter.isTensor()) {
    HKC_RETURN_IF_ERROR(parseScalar(parameter, text).moveInto(arguments[index]));
    if (arguments[index].kind == HKC_FLOAT &&
        overflows(HKC_F64, parameter.type, bundle::fromDouble(HKC_F64, arguments[index].as.f)))
      return fault(formatv("'{0}' is {1}, which does not fit {2}", parameter.name, text,
                           bundle::typeName(parameter.type)));
    return Error::success();
  }

  TensorPath path = TensorPath::parse(text, parameter.name);
  if (parameter.isWritten())
    outputs[index] = path;
  if (parameter.role == HKC_ROLE_OUT)
    return Error::success();

  HKC_RETURN_IF_ERROR(path.note(parameter.name));
  auto early = inputs.tensors.extract(parameter.name);
  HKC_LET(stored, early ? Expected<Tensor>(std::move(early.mapped())) : path.read());
  if (stored.type() == parameter.type) {
    own(index, std::move(stored));
    return Error::success();
  }
  HKC_LET(converted, convertInput(parameter.name, stored, parameter.type));
  own(index, std::move(converted));
  if (parameter.isWritten())
    originals.emplace(index, std::move(stored));
  return Error::success();
}

Expected<uint32_t> hkc::findUserParameter(const bundle::Entry &entry, StringRef name) {
  std::optional<uint32_t> index = entry.findParameter(name);
  if (index && !entry.parameters[*index].isProvided())
    return *index;
  std::vector<std::string> known;
  for (const bundle::Parameter &parameter : entry.parameters)
    if (!parameter.isProvided() && parameter.role != HKC_ROLE_SIZE &&
        !bundle::namesRank(parameter.name))
      known.push_back(parameter.name);
  return usageError("'" + entry.name + "' has no parameter '" + name + "'; it has " +
                    join(known, ", ") + ". Compile-time integers are given with -D");
}

static Error applyDefine(const bundle::Entry &entry, const std::string &name, int64_t value,
                         MutableArrayRef<HkcArgument> arguments) {
  std::optional<uint32_t> index = entry.findParameter(name);
  if (index && entry.parameters[*index].role == HKC_ROLE_SIZE) {
    arguments[*index] = hkcIntArgument(value);
    return Error::success();
  }
  auto constant = find_if(entry.constants, [&](const auto &named) { return named.name == name; });
  if (constant == entry.constants.end())
    return usageError("'" + entry.name + "' has no size or compile-time integer '" + name + "'");
  if (constant->value != value)
    return fault(formatv("'{0}' was compiled for {1} = {2}, not {3}", entry.name, name,
                         constant->value, value));
  return Error::success();
}

Expected<Arguments> Arguments::bind(const bundle::Entry &entry, Inputs inputs) {
  Arguments result;
  result.bound.entry = &entry;
  result.arguments.resize(entry.parameters.size());
  for (const auto &[name, value] : inputs.defines)
    HKC_RETURN_IF_ERROR(applyDefine(entry, name, value, result.arguments));
  for (const auto &[name, text] : inputs.assignments) {
    if (bundle::namesRank(name) && !entry.findParameter(name))
      continue;
    HKC_LET(index, findUserParameter(entry, name));
    HKC_RETURN_IF_ERROR(result.take(index, inputs));
  }
  for (auto [parameter, argument] : zip(entry.parameters, result.arguments))
    if (parameter.role == HKC_ROLE_SCALAR && argument.kind == HKC_ABSENT && !parameter.defaultValue)
      return usageError("the scalar '" + parameter.name + "' has no default; give it as " +
                        parameter.name + "=VALUE");

  bundle::Status status = bundle::bind(entry, result.arguments, result.bound);
  if (StringRef(status.message).ends_with("give it a value"))
    status.message += " with -D NAME=INT, or give a file for a tensor that has it";
  HKC_RETURN_IF_ERROR(toError(status));
  for (auto [index, parameter] : enumerate(entry.parameters))
    if (parameter.isTensor() && !parameter.isProvided())
      result.arguments[index] = hkcTensorArgument(result.bound.tensors[index]);
  return result;
}

Error Arguments::fill(uint64_t seed) {
  for (auto [index, parameter] : enumerate(entry().parameters)) {
    if (!parameter.isTensor() || parameter.isProvided() || tensors.contains(index))
      continue;
    const HkcTensor &view = bound.tensors[index];
    Expected<Tensor> made = Tensor::create(parameter.type, {view.shape, view.shape + view.rank});
    if (!made)
      return fault("'" + parameter.name + "': " + toString(made.takeError()));
    if (parameter.role == HKC_ROLE_OUT)
      made->poison();
    else
      made->fillRandomly(xxh3_64bits(parameter.name) + seed);
    own(index, std::move(*made));
  }
  return toError(bundle::bind(entry(), arguments, bound));
}

Expected<Arguments> Arguments::copy() const { return copyTensors(true, false); }

Expected<Arguments> Arguments::copyOutputs(bool zeroed) const { return copyTensors(false, zeroed); }

Expected<Arguments> Arguments::copyTensors(bool withInputs, bool zeroed) const {
  Arguments result;
  result.arguments = arguments;
  for (const auto &[index, original] : tensors) {
    HkcRole role = entry().parameters[index].role;
    if (role == HKC_ROLE_IN && !withInputs)
      continue;
    HKC_LET(twin, role == HKC_ROLE_OUT && zeroed ? Tensor::create(original.type(), original.shape())
                                                 : original.convert(original.type()));
    result.own(index, std::move(twin));
  }
  HKC_RETURN_IF_ERROR(toError(bundle::bind(entry(), result.arguments, result.bound)));
  return result;
}

const Tensor *Arguments::tensor(size_t parameter) const {
  auto found = tensors.find(parameter);
  return found == tensors.end() ? nullptr : &found->second;
}

Error Arguments::compareWith(const Arguments &expected, const Tolerance &tolerance) const {
  std::vector<std::string> lines;
  for (const auto &[index, actual] : tensors) {
    const bundle::Parameter &parameter = entry().parameters[index];
    if (!parameter.isWritten())
      continue;
    Comparison found = compare(parameter.name, actual, *expected.tensor(index), tolerance);
    if (found.mismatches > 0)
      lines.push_back(formatv("'{0}' differs in {1} of its {2} elements", parameter.name,
                              found.mismatches, actual.size()));
    for (const std::string &example : found.examples)
      lines.push_back("  " + example);
  }
  return lines.empty() ? Error::success() : fault(join(lines, "\n"));
}

/// With `again`, only the elements that are zero there.
static int64_t countPoison(const Tensor &result, const Tensor *again) {
  bundle::Word poison = result.poisonValue();
  int64_t count = 0;
  for (int64_t i = 0; i < result.size(); ++i)
    count += result.get(i) == poison && (!again || again->get(i) == 0);
  return count;
}

bool Arguments::holdsPoison() const {
  return any_of(tensors, [&](const auto &owned) {
    return entry().parameters[owned.first].role == HKC_ROLE_OUT &&
           countPoison(owned.second, nullptr) > 0;
  });
}

void Arguments::warnOfUnwritten(const Arguments &again) const {
  for (const auto &[index, result] : tensors) {
    const bundle::Parameter &parameter = entry().parameters[index];
    if (parameter.role != HKC_ROLE_OUT)
      continue;
    if (int64_t unwritten = countPoison(result, again.tensor(index)))
      warn(formatv("{0} of the {1} elements of '{2}' still hold poison: nothing wrote them",
                   unwritten, result.size(), parameter.name));
  }
}

void Arguments::dropOutput(size_t parameter) { outputs.erase(parameter); }

Error Arguments::write(size_t parameter, const TensorPath &path, FileSet &files) const {
  const Tensor &result = *tensor(parameter);
  WriteBack how{.wasRead = originals.contains(parameter), .keepsType = !path.name.empty()};
  std::optional<Tensor> replaced;
  if (entry().parameters[parameter].role == HKC_ROLE_OUT && how.keepsType &&
      sys::fs::is_regular_file(path.file))
    replaced = expectedToOptional(path.read());
  const Tensor *stored = how.wasRead ? &originals.at(parameter) : replaced ? &*replaced : nullptr;
  if (!stored || stored->type() == result.type() || stored->shape() != result.shape())
    return path.write(result, files);
  HKC_LET(converted, convertResult(entry().parameters[parameter].name, result, *stored, how));
  return path.write(converted, files);
}

Error Arguments::writeOutputs() const {
  FileSet files;
  // One spelling for each file, so that its tensors land in one new copy.
  std::map<std::string, std::string> spellings;
  for (auto [index, path] : outputs) {
    path.file = spellings.try_emplace(resolvePath(path.file), path.file).first->second;
    HKC_RETURN_IF_ERROR(write(index, path, files));
  }
  return writeFiles(files);
}
