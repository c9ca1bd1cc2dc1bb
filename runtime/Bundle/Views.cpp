// Applies a program's views to its tensors, and keeps track of where in the whole each one lies.

#include "hkc/Bundle/Calls.h"

#include <algorithm>
#include <utility>

namespace hkc::bundle {
namespace {

std::string spell(std::span<const int64_t> numbers) {
  std::string text;
  for (int64_t number : numbers)
    text += concat(text.empty() ? "" : ", ", number);
  return "[" + text + "]";
}

/// Negative if a dimension is, or if the count overflows.
int64_t countElements(std::span<const int64_t> shape) {
  int64_t count = std::ranges::count(shape, 0) > 0 ? 0 : 1;
  for (int64_t extent : shape)
    if (extent < 0 || __builtin_mul_overflow(count, extent, &count))
      return -1;
  return count;
}

/// Strides mean nothing in an empty tensor, and may be so large there that this wraps.
int64_t times(int64_t stride, int64_t count) { return int64_t(uint64_t(stride) * count); }

class Viewer {
public:
  Viewer(const Binding &program, uint32_t parameter, std::span<const Word> counters, Window &window)
      : program(program), parameter(parameter), counters(counters), window(window),
        part(window.tensor) {}

  Status open(std::span<const View> views) {
    const HkcTensor &whole = program.tensors[parameter];
    part = whole;
    window.isReshaped = false;
    for (int dim = 0; dim < whole.rank; ++dim) {
      window.starts[dim] = 0;
      window.dims[dim] = dim;
      window.steps[dim] = 1;
    }
    for (const View &view : views) {
      if (view.kind == View::Kind::Permute)
        permute(view.order);
      else
        HKC_TRY(view.kind == View::Kind::Slice ? slice(view.slices) : reshape(view.shape));
    }
    auto bits = int64_t(offset * typeBits(HkcType(whole.type)));
    if (bits % 8 != 0)
      return error("starts in the middle of a byte");
    // NOLINTNEXTLINE(performance-no-int-to-ptr): a tensor with no memory yet has a null address.
    part.data = reinterpret_cast<void *>(uintptr_t(whole.data) + bits / 8);
    return {};
  }

private:
  template <typename... Parts>
  Status error(const Parts &...parts) const {
    return fail(HKC_ERROR_SHAPE, program.entry->name, ": a view of '",
                program.entry->parameters[parameter].name, "' ", parts...);
  }

  int64_t value(const Expr &expr) const { return int64_t(expr.evaluate(program.values, counters)); }

  Status slice(std::span<const Slice> slices) {
    int rank = 0;
    for (int dim = 0; dim < part.rank; ++dim) {
      const Slice &slice = slices[dim];
      int64_t start = value(slice.start), count = slice.isKept ? value(slice.count) : 1;
      int64_t step = count > 1 ? value(slice.step) : 1;
      start = count == 0 ? 0 : start;
      __int128 last = start + (__int128(count) - 1) * step;
      auto [low, high] = std::minmax({__int128(start), last});
      if (count < 0 || (count > 0 && (low < 0 || step == 0 || high >= part.shape[dim])))
        return error("takes ", start, count == 1 ? "" : concat(" to ", int64_t(last)),
                     " along a dimension of length ", part.shape[dim]);
      offset += times(part.strides[dim], start);
      if (!window.isReshaped)
        window.starts[window.dims[dim]] += start * window.steps[dim];
      if (!slice.isKept)
        continue;
      part.shape[rank] = count;
      part.strides[rank] = times(part.strides[dim], step);
      window.dims[rank] = window.dims[dim];
      window.steps[rank++] = times(window.steps[dim], step);
    }
    part.rank = rank;
    return {};
  }

  void permute(std::span<const uint32_t> order) {
    const Window before = window;
    for (size_t dim = 0; dim < order.size(); ++dim) {
      part.shape[dim] = before.tensor.shape[order[dim]];
      part.strides[dim] = before.tensor.strides[order[dim]];
      window.dims[dim] = before.dims[order[dim]];
      window.steps[dim] = before.steps[order[dim]];
    }
  }

  Status reshape(std::span<const Expr> sizes) {
    if (!std::exchange(window.isReshaped, true))
      enclose();
    const HkcTensor old = part;
    part.rank = int32_t(sizes.size());
    std::ranges::transform(sizes, part.shape, [&](const Expr &size) { return value(size); });
    std::span<const int64_t> before(old.shape, old.rank), after(part.shape, part.rank);
    auto refuse = [&](const std::string &why) {
      return error("cannot be reshaped from ", spell(before), " to ", spell(after), ": ", why);
    };
    int64_t count = countElements(after);
    if (count < 0 || count != countElements(before))
      return refuse("the number of elements differs");
    // From the last dimension on, each takes its elements out of a run that is evenly spaced.
    int64_t stride = 1, run = 1;
    for (int dim = part.rank, next = old.rank; dim-- > 0;) {
      int64_t extent = count == 0 ? 1 : part.shape[dim];
      while (run % extent != 0) {
        if (old.shape[--next] == 1)
          continue;
        if (run == 1)
          stride = old.strides[next];
        else if (old.strides[next] != times(stride, run))
          return refuse("its strides " + spell({old.strides, size_t(old.rank)}) +
                        " would need a copy");
        run *= old.shape[next];
      }
      part.strides[dim] = stride;
      stride = times(stride, extent);
      run /= extent;
    }
    return {};
  }

  /// Notes the box of the whole tensor that holds the part.
  void enclose() {
    window.lasts = window.starts;
    for (int dim = 0; dim < part.rank; ++dim) {
      int64_t reach = std::max<int64_t>(part.shape[dim] - 1, 0) * window.steps[dim];
      (reach < 0 ? window.starts : window.lasts)[window.dims[dim]] += reach;
    }
  }

  const Binding &program;
  uint32_t parameter;
  std::span<const Word> counters;
  Window &window;
  HkcTensor &part;
  /// In elements.
  uint64_t offset = 0;
};

} // namespace

Status openWindow(const Binding &program, uint32_t parameter, std::span<const View> views,
                  std::span<const Word> counters, Window &window) {
  return Viewer(program, parameter, counters, window).open(views);
}

} // namespace hkc::bundle
