// What the host evaluates of a program: its loops, its views, and where its temps lie.

#ifndef HKC_BUNDLE_CALLS_H
#define HKC_BUNDLE_CALLS_H

#include "hkc/Bundle/Binding.h"

#include <array>
#include <functional>

namespace hkc::bundle {

using CallVisitor = std::function<Status(const Call &, std::span<const Word> counters)>;
/// Gives the elements of tensors with no dimensions, as the calls so far have left them.
using ElementReader = std::function<Status(std::span<const HkcTensor>, std::span<Word>)>;

/// Visits a program's calls in the order in which they run, each with the variables of its loops.
///
/// With no reader, it visits every call that could run whatever the elements are, though perhaps
/// only once where it repeats unchanged. From the first such choice on it passes over failures,
/// since the run may never reach them.
Status forEachCall(const Binding &program, const CallVisitor &visit,
                   const ElementReader &read = {});

/// A part of one of a program's tensors.
struct Window {
  HkcTensor tensor{};
  /// For each dimension of the whole tensor: where the part starts.
  std::array<int64_t, HKC_MAX_RANK> starts{};
  /// For each dimension of the part: which of the whole tensor's it is, and its step along that.
  std::array<int64_t, HKC_MAX_RANK> dims{}, steps{};
  /// Once it is reshaped, its dimensions are no longer the whole tensor's. All that is known then
  /// is that it lies between `starts` and `lasts`, both included.
  bool isReshaped = false;
  std::array<int64_t, HKC_MAX_RANK> lasts{};
};

/// Applies views to a parameter, and checks that they stay inside it.
Status openWindow(const Binding &program, uint32_t parameter, std::span<const View> views,
                  std::span<const Word> counters, Window &window);

constexpr size_t tempAlignment = 256;

/// Gives each tensor that the runtime provides its offset in a workspace, by parameter index, and
/// says how many bytes they all take. Temps whose lifetimes are apart share memory.
Status layOutTemps(const Binding &binding, std::vector<size_t> &offsets, size_t &bytes);

} // namespace hkc::bundle

#endif
