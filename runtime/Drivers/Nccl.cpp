// Calls NCCL or RCCL.

#include "Drivers/Nccl.h"

#include <algorithm>

namespace hkc::runtime {

using bundle::fail;

/// In the order of `ncclDataType_t`.
constexpr std::array kTypes = {HKC_I8,  HKC_U8,  HKC_I32, HKC_U32, HKC_I64,
                               HKC_U64, HKC_F16, HKC_F32, HKC_F64, HKC_BF16};
constexpr int kBytes = 1, kSum = 0;

Nccl::~Nccl() {
  // The world has waited for its streams, and this does not wait for a rank that has died.
  if (communicator)
    abort(communicator);
}

Status Nccl::open(const HkcDevice &device) {
  bool isAmd = device.target.starts_with("gfx");
  name = isAmd ? "RCCL" : "NCCL";
  std::vector<std::string> candidates;
  if (!device.isSimulated)
    candidates = isAmd ? std::vector<std::string>{"librccl.so.1", "/opt/rocm/lib/librccl.so.1"}
                       : std::vector<std::string>{"libnccl.so.2"};
  HKC_TRY(library.open(name, "HKC_NCCL_LIBRARY", candidates));
  library.find("ncclGetUniqueId", getUniqueId, true);
  library.find("ncclCommInitRank", initRank, true);
  library.find("ncclCommAbort", abort, true);
  library.find("ncclGetErrorString", getErrorString, true);
  library.find("ncclAllReduce", allReduce, true);
  library.find("ncclReduceScatter", reduceScatter, true);
  library.find("ncclAllGather", allGather, true);
  library.find("ncclSend", send, true);
  library.find("ncclRecv", receive, true);
  library.find("ncclGroupStart", groupStart, true);
  library.find("ncclGroupEnd", groupEnd, true);
  return library.checkComplete();
}

Status Nccl::check(int result) const {
  return result == 0 ? Status{} : fail(HKC_ERROR_RANKS, name, ": ", getErrorString(result));
}

Status Nccl::makeId(Id &id) { return check(getUniqueId(&id)); }

Status Nccl::join(Id id, int rank, int ranks) {
  peers = ranks;
  return check(initRank(&communicator, ranks, id, rank));
}

bool Nccl::canAdd(HkcType type) { return std::ranges::find(kTypes, type) != kTypes.end(); }

Status Nccl::run(bundle::Collective::Kind kind, HkcType type, const void *from, void *to,
                 size_t count, HkcStream stream) {
  using Kind = bundle::Collective::Kind;
  size_t bytes = count * bundle::typeBits(type) / 8;
  if (kind == Kind::AllGather)
    return check(allGather(from, to, bytes, kBytes, communicator, stream));
  if (kind != Kind::AllToAll)
    return check((kind == Kind::AllReduce ? allReduce : reduceScatter)(
        from, to, count, int(std::ranges::find(kTypes, type) - kTypes.begin()), kSum, communicator,
        stream));
  HKC_TRY(check(groupStart()));
  int result = 0;
  size_t part = bytes / peers;
  for (int peer = 0; peer < peers && result == 0; ++peer) {
    result = send(static_cast<const char *>(from) + peer * part, part, kBytes, peer, communicator,
                  stream);
    if (result == 0)
      result =
          receive(static_cast<char *>(to) + peer * part, part, kBytes, peer, communicator, stream);
  }
  int ended = groupEnd();
  return check(result != 0 ? result : ended);
}

} // namespace hkc::runtime
