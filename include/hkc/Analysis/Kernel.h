// What has been settled about a kernel: its target, its facts, its schedule and its tile sizes.
// All of it lives in attributes, so every pass can run alone on printed IR.

#ifndef HKC_ANALYSIS_KERNEL_H
#define HKC_ANALYSIS_KERNEL_H

#include "hkc/Analysis/Facts.h"
#include "hkc/Dialect/Block/Block.h"
#include "hkc/Target/Target.h"

#include "mlir/IR/BuiltinOps.h"

namespace hkc {

/// The widest access to global memory, and the alignment that `TensorFacts::aligned` promises.
constexpr int kVectorBytes = 16;
/// Each slot of a ring has a full and an empty barrier.
constexpr int64_t kRingSlotBytes = 16;

class Kernel {
public:
  Kernel(tile::KernelOp op) : op(op) {} // NOLINT(google-explicit-constructor)

  tile::KernelOp *operator->() const { return &op; }
  mlir::Block &body() const { return (*this)->getRegion().front(); }
  const Target &target() const;
  bool narrow() const;
  ScheduleAttr schedule() const { return op->getAttrOfType<ScheduleAttr>(kSchedule); }
  LaunchAttr launch() const { return op->getAttrOfType<LaunchAttr>(kLaunch); }
  /// A scheduler hands a task its points one by one, in place of workgroups' numbers, and gives
  /// each chiplet a run of consecutive ones.
  bool isTask() const { return op->hasAttr(kTask); }
  /// The waves that compute; a producer comes on top. 0 while that is open.
  int waves() const { return schedule() ? int(schedule().getWaves()) : 0; }
  /// The waves that the schedule gives an axis: 0 if it splits no axis at all.
  int64_t wavesAskedFor(llvm::StringRef id) const;
  /// The end of the last buffer or ring that has its place.
  int64_t sharedBytes() const;

  llvm::SmallVector<tile::AxisAttr> axes() const;
  tile::AxisAttr axis(llvm::StringRef id) const;
  /// Gives each axis that is open the size that `tiles` has for its id, if any.
  void setSizes(mlir::DictionaryAttr tiles) const;
  /// An axis's size, padded to what layouts and atoms can hold.
  int64_t extent(llvm::StringRef id) const { return axis(id).getExtent(); }
  int64_t numElements(mlir::Type type) const;
  /// Every digit of a tile: first those of `first`, if it has that axis.
  Digits digits(mlir::Type type, llvm::StringRef first = {}) const;

  tile::ParameterAttr parameter(mlir::Value argument) const;
  static tile::ShapeOp shape(mlir::Value tensor);
  static TensorFacts facts(mlir::Value tensor);
  /// Whether any op of the kernel writes the tensor.
  static bool isWritten(mlir::Value tensor);

  /// The directives' settings that hold for the target, in order. Passes follow `schedule()`, and
  /// need these only to point at the source.
  llvm::SmallVector<tile::SettingAttr> settings() const;
  /// The one that decides `directive subject: key`, or null.
  tile::SettingAttr setting(llvm::StringRef directive, llvm::StringRef subject,
                            llvm::StringRef key) const;
  /// Where that one stands, or else the kernel.
  mlir::Location blame(llvm::StringRef directive, llvm::StringRef subject,
                       llvm::StringRef key) const;
  /// Notes a choice as the setting that would make it again.
  void record(llvm::StringRef directive, llvm::StringRef subject, llvm::StringRef key,
              int64_t value) const;
  void record(llvm::StringRef directive, llvm::StringRef subject, llvm::StringRef key,
              llvm::StringRef word, llvm::ArrayRef<mlir::NamedAttribute> options = {}) const;

  /// A handle, whose accessors are not const.
  mutable tile::KernelOp op;
};

/// Of a kernel whose grid has not been mapped yet.
inline tile::GridOp gridOf(Kernel kernel) { return *kernel.body().getOps<tile::GridOp>().begin(); }

/// A module with a copy of `kernel`, last, and of the extern functions beside it.
mlir::OwningOpRef<mlir::ModuleOp> isolate(tile::KernelOp kernel);

/// How many elements of this type make the widest access.
int64_t vectorElements(mlir::Type type);

} // namespace hkc

#endif
