// Collectives for ranks that share no memory: by NCCL or RCCL, or else by the caller's own.

#include "World.h"

#include <algorithm>
#include <cstring>

using namespace hkc::bundle;
using namespace hkc::runtime;
using Kind = Collective::Kind;

namespace {

size_t countElements(const HkcTensor &tensor) {
  size_t count = 1;
  for (int dim = 0; dim < tensor.rank; ++dim)
    count *= tensor.shape[dim];
  return count;
}

size_t widthOf(const HkcTensor &tensor) { return typeBits(HkcType(tensor.type)) / 8; }

bool isRowMajor(const HkcTensor &tensor) {
  int64_t stride = 1;
  for (int dim = tensor.rank; dim-- > 0; stride *= tensor.shape[dim])
    if (tensor.shape[dim] > 1 && tensor.strides[dim] != stride)
      return false;
  return true;
}

/// Copies between a tensor on the device and its elements in row-major order.
Status transfer(HkcDevice &device, const HkcTensor &tensor, char *elements, bool toDevice) {
  size_t count = countElements(tensor), width = widthOf(tensor);
  if (isRowMajor(tensor))
    return toDevice ? device.copyToDevice(tensor.data, elements, count * width)
                    : device.copyToHost(elements, tensor.data, count * width);
  ByteRange range = byteRange(tensor);
  std::vector<char> span(range.end - range.begin);
  char *start = static_cast<char *>(tensor.data) + range.begin;
  HKC_TRY(device.copyToHost(span.data(), start, span.size()));
  for (size_t index = 0; index < count; ++index) {
    int64_t offset = 0, rest = int64_t(index);
    for (int dim = tensor.rank; dim-- > 0; rest /= tensor.shape[dim])
      offset += rest % tensor.shape[dim] * tensor.strides[dim];
    char *place = &span[offset * int64_t(width) - range.begin], *own = elements + index * width;
    std::memcpy(toDevice ? place : own, toDevice ? own : place, width);
  }
  return toDevice ? device.copyToDevice(start, span.data(), span.size()) : Status{};
}

/// Adds the parts into the first: in order, and floats in `f32` or `f64`, as a kernel would.
void addParts(HkcType type, std::span<char> parts, size_t each) {
  size_t width = typeBits(type) / 8;
  for (size_t at = 0; at < each; at += width) {
    Word integer = 0;
    double real = 0;
    for (size_t term = at; term < parts.size(); term += each) {
      Word bits = 0;
      std::memcpy(&bits, &parts[term], width);
      integer += bits;
      real += isFloat(type) ? toDouble(type, bits) : 0;
      real = type == HKC_F64 ? real : float(real);
    }
    Word total = isFloat(type) ? fromDouble(type, real) : integer;
    std::memcpy(&parts[at], &total, width);
  }
}

} // namespace

Status HkcWorld::connectEngine() {
  struct Offer {
    Nccl::Id id;
    bool isReady = false;
  } own;
  auto made = std::make_unique<Nccl>();
  // It takes no two ranks on one card.
  own.isReady =
      sharers == 1 && !made->open(device).failed() && (rank != 0 || !made->makeId(own.id).failed());
  std::vector<Offer> all(ranks);
  HKC_TRY(allGather(&own, all.data(), sizeof(own)));
  if (!std::ranges::all_of(all, &Offer::isReady))
    return {};
  HKC_TRY(made->join(all[0].id, rank, ranks));
  nccl = std::move(made);
  return {};
}

Status HkcWorld::chooseEngine(const Binding &binding, bool suitsNccl, bool &takesNccl) {
  std::string sizes = describeSizes(binding);
  takesNccl = suitsNccl && agreed.contains(sizes);
  if (takesNccl)
    return {};
  HKC_TRY(agree(binding));
  char own = suitsNccl ? 1 : 0;
  std::vector<char> all(ranks);
  HKC_TRY(allGather(&own, all.data(), 1));
  takesNccl = std::ranges::count(all, 1) == ranks;
  // The exchange makes the host wait anyway, so without NCCL the ranks compare each time.
  if (takesNccl)
    agreed.insert(sizes);
  return {};
}

Status HkcWorld::runOnHost(Kind kind, const HkcTensor &from, const HkcTensor &to) {
  size_t width = widthOf(from), count = countElements(from);
  // An all-reduce is a reduce-scatter and an all-gather, so it moves less than twice its tensor.
  size_t part = (kind == Kind::AllGather ? count : (count + ranks - 1) / ranks) * width;
  std::vector<char> own(part * ranks), received(own.size());
  HKC_TRY(transfer(device, from, own.data(), false));
  if (kind != Kind::AllGather) {
    HKC_TRY(communicate(allToAll, own.data(), received.data(), part));
    std::swap(own, received);
  }
  if (kind == Kind::AllReduce || kind == Kind::ReduceScatter)
    addParts(HkcType(from.type), own, part);
  if (kind == Kind::AllReduce || kind == Kind::AllGather) {
    HKC_TRY(allGather(own.data(), received.data(), part));
    std::swap(own, received);
  }
  return transfer(device, to, own.data(), true);
}

Status HkcWorld::runCollective(const Binding &binding, HkcStream stream) {
  const Entry &entry = *binding.entry;
  auto [kind, fromIndex, toIndex] = entry.collective.value_or(Collective{});
  const HkcTensor &from = binding.tensors[fromIndex], &to = binding.tensors[toIndex];
  size_t given = countElements(from), wanted = countElements(to);
  if (widthOf(from) == 0 || from.type != to.type ||
      given * (kind == Kind::AllGather ? ranks : 1) !=
          wanted * (kind == Kind::ReduceScatter ? ranks : 1) ||
      (kind == Kind::AllToAll && given % ranks != 0))
    return fail(HKC_ERROR_SHAPE, entry.name, ": its tensors do not suit its collective on ", ranks,
                " ranks");
  bool adds = kind == Kind::AllReduce || kind == Kind::ReduceScatter, takesNccl = false;
  HKC_TRY(chooseEngine(binding,
                       nccl && isRowMajor(from) && isRowMajor(to) &&
                           (!adds || Nccl::canAdd(HkcType(from.type))),
                       takesNccl));
  if (wanted == 0)
    return {};
  if (takesNccl)
    return nccl->run(kind, HkcType(from.type), from.data, to.data, std::min(given, wanted), stream);
  if (device.isCapturing(stream))
    return fail(HKC_ERROR_ARGUMENT, entry.name,
                ": between hosts, only a collective of NCCL or RCCL can be captured");
  if (!allToAll && ranks > 1 && kind != Kind::AllGather)
    return fail(HKC_ERROR_ARGUMENT, entry.name,
                ": between hosts it needs NCCL or RCCL, or a world that has an all-to-all");
  HKC_TRY(device.synchronize(stream));
  return runOnHost(kind, from, to);
}
