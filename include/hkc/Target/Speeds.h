// What the scheduler's cost model knows of a chip. Times are in nanoseconds.

#ifndef HKC_TARGET_SPEEDS_H
#define HKC_TARGET_SPEEDS_H

namespace hkc {

/// These are effective figures, fitted to whole kernels' times by `hkc-fit`.
struct Speeds {
  /// For one compute unit and one nanosecond: FLOPs on 16-bit operands, by the best atom and by one
  /// that takes them from registers; bytes through shared memory, and from L2.
  double matrixFlops, registerFlops, sharedBytes, fetchBytes;
  /// For the whole chip and one nanosecond: bytes from L2, and from HBM.
  double l2Bytes, hbmBytes;
  /// A row of a tile costs at least this many bytes.
  double rowBytes;
  /// A compute unit's time for one wave's instruction, and the waves that it takes to reach that.
  double issue, busyWaves;
  /// Instructions beyond the tile's own: of a point, of a loop's step, and of an access.
  double pointInstructions, stepInstructions, accessInstructions;
  /// Waits: for a load, for a prefetched tile, at a barrier, for a shuffle, and between the dots of
  /// two steps.
  double latency, prefetchLatency, barrier, shuffle, drain;
  /// The share of a dot loop's other instructions that its dots do not hide.
  double exposed;
  /// The share of their fetching in which waves that make their own copies do nothing else.
  double stalled;
  /// A compute unit's time to start a workgroup, and the time of an empty launch.
  double dispatch, launch;
  /// What a resident workgroup waits between one point and the next.
  double turn;
  /// The chip's time for one element's atomic, and one address's time for each.
  double atomic, atomicTurn;
  /// What L2 holds of data that is read again.
  double l2Capacity;
  /// Limits that are close together cost more than either, since they never overlap perfectly. This
  /// weighs that: with 0 only the largest counts, and with 1 their 4-norm.
  double blur;
  /// The share of the matrix units' rate that all of them keep up within the chip's power.
  double sustained;
  /// What the price of the default schedule counts for, since it has been tuned on large problems.
  double trust;
};

} // namespace hkc

#endif
