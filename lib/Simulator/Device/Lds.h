// A workgroup's LDS, with the shadow state that finds races.
//
// An operation is ordered before another wave's only if its own wave waited for it and the two
// waves then passed a barrier. Every barrier involves all live waves, wherever in the program each
// one is, so one vector clock describes the whole workgroup: how many operations each wave had
// completed at the last barrier. The shadow holds the number of each cell's last write, and of
// each wave's last read of it.

#ifndef HKC_SIMULATOR_DEVICE_LDS_H
#define HKC_SIMULATOR_DEVICE_LDS_H

#include "Device/Observer.h"

#include <vector>

namespace hkc::sim {

using LaneData = uint8_t[waveSize][16];

class Lds {
public:
  explicit Lds(const Launch &launch);

  void fillWithPoison();
  /// Orders what the wave had completed at the barrier before all that follows.
  void publish(const Wave &wave) { published[wave.number] = wave.arrived; }

  // These take the wave's latest operation to be the one that makes the access.
  void read(Wave &wave, const LdsAccess &access, Row *rows, unsigned placement);
  void write(Wave &wave, const LdsAccess &access, const LaneData &data, Counter counter);
  bool checkUpdate(Wave &wave, const LdsAccess &access);

  /// As on the chip, what lies beyond the allocation reads as zero and keeps no write.
  uint8_t *at(uint32_t address) {
    if (address < size) [[likely]]
      return &bytes[address];
    return static_cast<uint8_t *>(std::memset(&bytes[size], 0, widestAccess));
  }

private:
  struct Cell {
    uint32_t writer = 0; ///< An instruction's index.
    uint32_t operation = 0;
    /// The waves that wrote here with no order among them: by atomics, or the same value.
    uint32_t writers = 0;
    uint8_t wave = 0;
    Counter counter : 7 = Counter::None;
    bool isAtomic : 1 = false;
  };

  bool prepare(Wave &wave, const LdsAccess &access);
  void refine(unsigned shift);
  bool isPublished(const Cell &cell) const {
    return cell.operation <= published[cell.wave][cell.counter];
  }
  bool checkAfterWrite(Wave &wave, const Cell &cell, uint32_t address, const char *verb);
  bool checkAfterReads(Wave &wave, uint32_t cell);

  static constexpr unsigned widestAccess = 16;
  unsigned size;
  std::vector<uint8_t> bytes;
  unsigned waves;
  bool checksRaces;
  /// A cell has 2^cellShift bytes: the most of which every access so far has been a multiple.
  unsigned cellShift = 4;
  std::vector<Cell> cells;
  std::vector<uint32_t> reads; ///< [cell][wave]
  Progress published[maxWaves];
};

} // namespace hkc::sim

#endif
