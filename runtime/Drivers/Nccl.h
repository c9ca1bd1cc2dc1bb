// A communicator of NCCL, or of RCCL, which has the same functions. Neither is linked.

#ifndef HKC_RUNTIME_DRIVERS_NCCL_H
#define HKC_RUNTIME_DRIVERS_NCCL_H

#include "Drivers/Device.h"

namespace hkc::runtime {

class Nccl {
public:
  struct Id {
    std::array<char, 128> bytes{};
  };

  Nccl() = default;
  /// The device must be current.
  ~Nccl();
  Nccl(const Nccl &) = delete;
  Nccl &operator=(const Nccl &) = delete;

  /// A simulated device takes only a library that the user names.
  Status open(const HkcDevice &device);
  Status makeId(Id &id);
  /// Waits for all ranks.
  Status join(Id id, int rank, int ranks);

  static bool canAdd(HkcType type);
  /// Queues it in the stream. `count` is the smaller tensor's number of elements.
  Status run(bundle::Collective::Kind kind, HkcType type, const void *from, void *to, size_t count,
             HkcStream stream);

  const char *name = "";

private:
  Status check(int result) const;

  Library library;
  void *communicator = nullptr;
  int peers = 0;
  using Sum = int(const void *, void *, size_t, int type, int op, void *, HkcStream);
  using Transfer = int(const void *, size_t, int type, int peer, void *, HkcStream);
  int (*getUniqueId)(Id *) = nullptr;
  int (*initRank)(void **, int ranks, Id, int rank) = nullptr;
  int (*abort)(void *) = nullptr;
  const char *(*getErrorString)(int) = nullptr;
  Sum *allReduce = nullptr, *reduceScatter = nullptr;
  int (*allGather)(const void *, void *, size_t, int type, void *, HkcStream) = nullptr;
  Transfer *send = nullptr, *receive = nullptr;
  int (*groupStart)() = nullptr, (*groupEnd)() = nullptr;
};

} // namespace hkc::runtime

#endif
