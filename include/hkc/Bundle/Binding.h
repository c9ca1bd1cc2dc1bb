// Matches actual arguments with an entry's parameters, and finds what a variant may assume of them.

#ifndef HKC_BUNDLE_BINDING_H
#define HKC_BUNDLE_BINDING_H

#include "hkc/Bundle/Manifest.h"

namespace hkc::bundle {

/// An entry with all its arguments. The lists are indexed by parameter. Reusing one saves the
/// allocations.
struct Binding {
  const Entry *entry = nullptr;
  std::vector<Word> values;
  std::vector<HkcTensor> tensors;
  /// Which parameters have their value so far, while `bind` works.
  std::vector<uint8_t> known;
};

/// Whether its type, rank, shape and span are possible. The functions below that take a tensor
/// assume so, and `bind` checks it.
bool isWellFormed(const HkcTensor &tensor);

/// Solves the sizes, and checks types, shapes and `require`s. An absent tensor becomes row-major
/// with null data. Addresses are not looked at.
Status bind(const Entry &entry, std::span<const HkcArgument> arguments, Binding &binding);

/// Binds the callee of one of a program's calls. `counters` holds the variables of its loops.
Status bindCall(const Target &target, const Binding &caller, const Call &call, Binding &callee,
                std::span<const Word> counters = {});

/// Checks that tensors have addresses, that elements are aligned, and that no written tensor
/// provably shares an element with another.
Status checkMemory(const Binding &binding);

/// The strongest facts that hold. `narrow` speaks of the sizes alone, since the grid depends on the
/// variant. A tensor with null data counts as aligned in address.
TensorFacts deriveFacts(const HkcTensor &tensor);
Facts deriveFacts(const Binding &binding);

/// The value of the entry's chooser, or 0 if it has none.
uint32_t choiceFor(const Binding &binding);

/// The first variant whose choice, facts and conditions hold, and whose grid can be launched.
Status chooseVariant(const Binding &binding, const Variant *&variant);

/// The stride to give the kernel. Where the tensor's own is never used, as along a dimension of
/// length 1, this is one that keeps the facts.
int64_t launchStride(const HkcTensor &tensor, const TensorFacts &facts, int dim);

/// HIP counts the threads of a launch in 32 bits.
constexpr int64_t mostLaunchThreads = UINT32_MAX;

/// The number of points in the grid; it saturates at INT64_MAX.
int64_t countGridPoints(const Binding &binding, const Variant &variant);

/// The bytes that a tensor's elements lie in, relative to its `data`. Empty for an empty tensor.
struct ByteRange {
  int64_t begin = 0, end = 0;
};
ByteRange byteRange(const HkcTensor &tensor);

/// The search for a common element is bounded.
enum class Overlap : uint8_t { None, Some, Undecided };
Overlap findOverlap(const HkcTensor &first, const HkcTensor &second);
/// Whether two indices of a tensor that is not empty name one element.
Overlap findRepeats(const HkcTensor &tensor);

} // namespace hkc::bundle

#endif
