// What a device keeps for kernels that wait: their time limit, their reasons for giving up, and
// their turns.
//
// A kernel that gives up writes its reason to host memory. On AMD it then ends as if all were well,
// because ROCm answers a trap by aborting the process. So whatever synchronises must `explain`.

#ifndef HKC_RUNTIME_DRIVERS_WAITS_H
#define HKC_RUNTIME_DRIVERS_WAITS_H

#include "hkc/Bundle/Status.h"
#include "hkc/Bundle/World.h"

#include <mutex>
#include <vector>

namespace hkc::runtime {

/// Leaves a limit that is not 0 as it is, and otherwise takes HKC_TIMEOUT's or the default.
bundle::Status readTimeout(double &seconds);

/// Where kernels say why they gave up.
struct Alarm {
  /// In host memory. See `WorldBlock::failure`.
  uint64_t *word = nullptr;
  double seconds = 0;
  /// -1 unless the user has made a world.
  int rank = -1;
  bool isHeard = false;

  bool hasRung() const;
  /// Success until it has rung.
  bundle::Status describe() const;
};

class Waits {
public:
  using Status = bundle::Status;

  explicit Waits(HkcDevice &device) : device(device) {}

  /// What a kernel that has no world is given for one. This and `inTurn` need the device current.
  Status getBlock(char *&address);

  void watch(Alarm &alarm);
  void unwatch(Alarm &alarm);
  /// Replaces `status` by a reason that no caller has heard yet. On a card, where the results of
  /// any stream may now be wrong, the reason stays unless it is a world's own.
  Status explain(Status status);
  /// The same for one alarm, however often it has been heard.
  Status explain(Alarm &alarm, Status status);

  /// `explain` returns it once. Any thread may call this.
  void leaveForNextCall(Status status);
  /// On a card, a reason that nobody has heard by then makes the process fail.
  void checkAtExit();

  /// Runs `launch`, whose kernels start only after those of the call before, in any stream. Kernels
  /// that must be resident could otherwise each take a part of the device, and wait for the rest.
  template <typename Launch>
  Status inTurn(HkcStream stream, Launch launch) {
    std::scoped_lock lock(turn);
    HKC_TRY(awaitTurn(stream));
    Status status = launch(), passed = passTurn(stream);
    return status.failed() ? status : passed;
  }

private:
  Status awaitTurn(HkcStream stream);
  Status passTurn(HkcStream stream);
  Status hear(Alarm &alarm);
  static void reportUnheard();

  HkcDevice &device;
  std::mutex mutex, turn;
  void *lastTurn = nullptr;
  bundle::WorldBlock *block = nullptr;
  Alarm own;
  std::vector<Alarm *> alarms;
  Status lasting, pending;
  bool isLastingHeard = false;
};

} // namespace hkc::runtime

#endif
