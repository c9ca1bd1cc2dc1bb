// NCCL's functions for simulated devices whose ranks are threads of one process. They wait for the
// stream and for each other, and move the bytes themselves.

#include <array>
#include <barrier>
#include <cstdint>
#include <cstring>
#include <memory>
#include <mutex>
#include <vector>

// NOLINTBEGIN(readability-identifier-naming): these are HIP's and NCCL's names.
extern "C" {
int hipStreamSynchronize(void *stream);
int hipMemcpy(void *to, const void *from, size_t bytes, int direction);
}

namespace {

constexpr int kToDevice = 1, kToHost = 2, kF32 = 7, kUnsupported = 4;

struct Team {
  explicit Team(int ranks) : meeting(ranks), sent(ranks) {}
  std::barrier<> meeting;
  std::vector<std::vector<char>> sent;
};

struct Id {
  std::shared_ptr<Team> *team;
  std::array<char, 120> rest;
};

struct Communicator {
  std::shared_ptr<Team> team;
  int rank;
};

/// Every rank's bytes.
std::vector<std::vector<char>> share(Communicator &own, const void *from, size_t bytes,
                                     void *stream) {
  hipStreamSynchronize(stream);
  own.team->sent[own.rank].resize(bytes);
  hipMemcpy(own.team->sent[own.rank].data(), from, bytes, kToHost);
  own.team->meeting.arrive_and_wait();
  std::vector<std::vector<char>> all = own.team->sent;
  own.team->meeting.arrive_and_wait();
  return all;
}

int add(const std::vector<std::vector<char>> &all, size_t first, void *to, size_t count, int type) {
  std::vector<float> sums(count);
  for (const std::vector<char> &terms : all)
    for (size_t i = 0; i < count; ++i) {
      float term = 0;
      std::memcpy(&term, &terms[(first + i) * sizeof(float)], sizeof(float));
      sums[i] += term;
    }
  return type == kF32 ? hipMemcpy(to, sums.data(), count * sizeof(float), kToDevice) : kUnsupported;
}

/// The transfers of the open group, which go to and come from each rank in order.
struct Group {
  Communicator *own = nullptr;
  const void *from = nullptr;
  void *stream = nullptr;
  size_t bytes = 0;
  std::vector<void *> targets;
};
thread_local Group group;

} // namespace

extern "C" {

const char *ncclGetErrorString(int) { return "the mock adds only f32"; }

int ncclGetUniqueId(Id *id) {
  id->team = new std::shared_ptr<Team>;
  return 0;
}

int ncclCommInitRank(Communicator **made, int ranks, Id id, int rank) {
  static std::mutex mutex;
  std::scoped_lock lock(mutex);
  *id.team = *id.team ? *id.team : std::make_shared<Team>(ranks);
  *made = new Communicator{*id.team, rank};
  return 0;
}

int ncclCommAbort(Communicator *own) {
  delete own;
  return 0;
}

int ncclAllReduce(const void *from, void *to, size_t count, int type, int, Communicator *own,
                  void *stream) {
  return add(share(*own, from, count * sizeof(float), stream), 0, to, count, type);
}

int ncclReduceScatter(const void *from, void *to, size_t count, int type, int, Communicator *own,
                      void *stream) {
  size_t bytes = count * sizeof(float) * own->team->sent.size();
  return add(share(*own, from, bytes, stream), count * own->rank, to, count, type);
}

int ncclAllGather(const void *from, char *to, size_t bytes, int, Communicator *own, void *stream) {
  for (const std::vector<char> &part : share(*own, from, bytes, stream)) {
    hipMemcpy(to, part.data(), bytes, kToDevice);
    to += bytes;
  }
  return 0;
}

int ncclGroupStart() {
  group = {};
  return 0;
}

int ncclSend(const void *from, size_t bytes, int, int peer, Communicator *own, void *stream) {
  if (peer == 0)
    group = {own, from, stream, bytes, {}};
  return from == static_cast<const char *>(group.from) + peer * bytes ? 0 : kUnsupported;
}

int ncclRecv(void *to, size_t, int, int, Communicator *, void *) {
  group.targets.push_back(to);
  return 0;
}

int ncclGroupEnd() {
  auto all = share(*group.own, group.from, group.bytes * group.targets.size(), group.stream);
  for (size_t peer = 0; peer < all.size(); ++peer)
    hipMemcpy(group.targets[peer], &all[peer][group.own->rank * group.bytes], group.bytes,
              kToDevice);
  return 0;
}
}
// NOLINTEND(readability-identifier-naming)
