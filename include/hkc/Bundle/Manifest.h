// What a bundle holds, and its conversion to and from bytes. docs/bundle.md has the format.
//
// Bundles store the numbers of these enumerations: add only at the end.

#ifndef HKC_BUNDLE_MANIFEST_H
#define HKC_BUNDLE_MANIFEST_H

#include "hkc/Bundle/Expr.h"
#include "hkc/Bundle/Status.h"

#include <array>
#include <string>

namespace hkc::bundle {

/// The first and the last of a program's calls between which a temp must keep its elements.
struct Lifetime {
  uint32_t first = 0, last = 0;
};

struct Parameter {
  std::string name;
  HkcRole role = HKC_ROLE_IN;
  /// Of the scalar, or of the tensor's elements. Sizes are `i64`.
  HkcType type = HKC_I64;
  /// A tensor's dimensions, each `i64`.
  std::vector<Expr> shape;
  /// For a scalar; or for a size, which takes it when no shape gives a value.
  std::optional<Word> defaultValue;
  /// Every rank has the tensor at the same place in its heap, where the others can reach it.
  bool isSymmetric = false;
  /// Its elements are flags, which count from 0 in each run.
  bool holdsFlags = false;
  /// For a temp, whose memory others may use outside it.
  std::optional<Lifetime> lifetime;
  /// For a temp that holds constants: its bytes, which stay on the device and in no workspace.
  std::string contents;

  bool isTensor() const { return role != HKC_ROLE_SCALAR && role != HKC_ROLE_SIZE; }
  bool isWritten() const { return isTensor() && role != HKC_ROLE_IN; }
  bool isProvided() const { return role == HKC_ROLE_TEMP || role == HKC_ROLE_LOG; }
};

struct Requirement {
  /// A `bool`.
  Expr condition;
  std::string text;
};

struct NamedInteger {
  std::string name;
  int64_t value = 0;
};

/// What a variant assumes of one tensor; hkc/Pipeline/Lowering.h defines the terms.
struct TensorFacts {
  int32_t unitDim = -1;
  bool aligned = false;
  bool small = false;

  bool operator==(const TensorFacts &) const = default;
};

struct Facts {
  /// By parameter index. Nothing is assumed of those past the end, or of scalars.
  std::vector<TensorFacts> tensors;
  bool narrow = false;

  bool operator==(const Facts &) const = default;
};

/// One argument of the machine code, as hkc/Pipeline/Lowering.h defines it.
struct LaunchArgument {
  /// A `Bound` is the lower bound, upper bound or step, by `dim % 3`, of the grid's range `dim /
  /// 3`.
  enum class Kind : uint8_t { Pointer, Stride, Value, Workgroups, TensorMap, World, Duties, Bound };
  Kind kind = Kind::Pointer;
  uint32_t parameter = 0;
  int32_t dim = 0;
  std::vector<int32_t> mapDims, box;
  int32_t swizzleBytes = 0;
};

/// One index of `tile.grid`, in `i64`, with this variant's tile sizes as constants.
struct GridRange {
  Expr lower, upper, step;
};

/// What must be resident at once, because its parts wait for each other.
enum class Residency : uint8_t {
  Any,
  Workgroups, ///< All that are launched, however few.
  Points,     ///< One workgroup for each point of the grid.
};

/// One load, store or atomic of a task.
struct Access {
  uint32_t parameter = 0;
  bool writes = false;
  /// For each dimension of the tensor, a node of the task's `indices`.
  std::vector<uint32_t> indices;
  /// If it may be prefetched, the dimension that its loop goes along. Nothing then writes what it
  /// reads, and its indices are known and skip nothing.
  std::optional<uint32_t> streamDim;
};

/// A variant that is part of its program's persistent kernel, and so has no code of its own.
struct Task {
  /// What the persistent kernel calls it.
  uint32_t number = 0;
  /// How many points a workgroup runs at once: one, or one on each wave.
  uint32_t pointsAtOnce = 1;
  /// Its effects reach beyond its accesses, so no other call may overlap it.
  bool isBarrier = false;
  /// Where the point that is counter 0 may access its tensors.
  Expr indices;
  std::vector<Access> accesses;
};

/// One dimension of `tile.view`, in `i64`.
struct Slice {
  Expr start, count, step;
  bool isKept = true;
};

/// A `tile.view`, `tile.reshape` or `tile.permute`, which uses the one list that is its own.
struct View {
  enum class Kind : uint8_t { Slice, Reshape, Permute };
  std::vector<Slice> slices;
  Kind kind = Kind::Slice;
  std::vector<Expr> shape;
  std::vector<uint32_t> order;
};

struct Call {
  /// An earlier entry of the same target: a kernel or a program.
  uint32_t callee = 0;
  /// A tensor of the caller by parameter index, or a scalar, or with neither, absent.
  struct Argument {
    std::optional<uint32_t> tensor;
    std::optional<Expr> value;
    /// The part of the tensor that is passed. Each is a view of the one before.
    std::vector<View> views;
  };
  /// By the callee's parameter index. Those left off the end, such as its sizes, are absent.
  std::vector<Argument> arguments;
  /// A barrier of all ranks follows it.
  bool meets = false;
  /// Adjacent calls with the same number, unless that is 0, run at the same time, and divide the
  /// device in proportion to their shares.
  int32_t team = 0, share = 1;
  /// The entry's loops around it, outermost first. A loop's calls are adjacent.
  std::vector<uint32_t> loops;
};

/// A loop of a program, or a branch: a loop that runs at most once, and that no jump ends.
struct Loop {
  Expr lower, upper, step;
  bool isBranch = false;
  /// A branch's views with no dimensions, which are read as it begins. In its bounds they follow
  /// the counters, each with its own type.
  std::vector<Call::Argument> elements;
};

/// A `break` or a `continue`.
struct Jump {
  /// How many of the entry's calls stand before it.
  uint32_t place = 0;
  /// As a call's.
  std::vector<uint32_t> loops;
  bool breaks = false;
};

struct Variant {
  Facts facts;
  /// Further `bool`s that must hold, for a schedule that suits only some sizes.
  std::vector<Expr> conditions;
  /// A code object, or PTX, and the kernel's name in it.
  std::string code, symbol;
  std::vector<LaunchArgument> arguments;
  std::vector<GridRange> grid;
  int32_t threads = 0;
  int32_t dynamicSharedBytes = 0;
  /// Whether any number of workgroups is right, and if not 0, the best number for each unit.
  bool loops = false;
  int32_t workgroupsPerUnit = 0;
  /// Workgroups to a cluster, on Hopper. The number launched is rounded to a multiple of it.
  int32_t clusterSize = 1;
  std::vector<NamedInteger> tileSizes;
  std::string schedule;
  Residency residency = Residency::Any;
  /// Each role needs a workgroup of its own.
  int32_t roles = 1;
  /// It accesses the memory of other ranks.
  bool reachesPeers = false;
  std::optional<Task> task;
  /// For a program's persistent kernel: how many chiplets it can tell apart.
  std::optional<uint32_t> domains;
  /// If present: its workers each take a seat, and can do without those that do not start.
  std::optional<bool> callsRoll;
  /// The PTX as ptxas has compiled it. A driver that refuses this is given the PTX.
  std::optional<std::string> cubin;
  /// If present, the entry's `chooser` must give this.
  std::optional<uint32_t> choice;
  /// In place of code: a call of the program that runs the kernel with its loop split.
  std::optional<Call> call;
};

/// A `print` or an `assert`, which writes records to the kernel's log.
struct Message {
  bool isAssertion = false;
  /// "file:line:column".
  std::string position;
  /// Each `{}` stands for the next value; those left over follow the text.
  std::string text;
  std::vector<HkcType> values;
};

/// What a kernel amounts to, so that the host can do it for ranks that share no memory.
struct Collective {
  enum class Kind : uint8_t { AllReduce, AllGather, ReduceScatter, AllToAll };
  Kind kind = Kind::AllReduce;
  /// Parameters, by index.
  uint32_t from = 0, to = 0;
};

struct Entry {
  std::string name;
  bool isProgram = false;
  /// Only for programs to call. Its name need not be unique.
  bool isInternal = false;
  /// The user's, then sizes, temps and the log in any order.
  std::vector<Parameter> parameters;
  /// The compile-time integers and pinned sizes, which are constants in every expression.
  std::vector<NamedInteger> constants;
  std::vector<Requirement> requirements;
  /// A kernel's, in order of preference. With none, the entry is only a signature. A program has
  /// one if it runs as a persistent kernel.
  std::vector<Variant> variants;
  /// A program's, in order.
  std::vector<Call> calls;
  std::vector<Message> messages;
  std::optional<Collective> collective;
  std::vector<Loop> loops;
  /// In order.
  std::vector<Jump> jumps;
  /// An `i64` below `mostChoices`: the cost model's choice for the sizes at hand.
  std::optional<Expr> chooser;
  /// Its latest values, each below a hash of the scalars that gave it. They are not stored.
  mutable std::array<uint64_t, 16> recentChoices{};

  bool isPersistent() const { return isProgram && !variants.empty(); }
  /// Whether its calls depend on what its kernels compute.
  bool readsElements() const;
  std::optional<uint32_t> findParameter(std::string_view parameterName) const;
};

/// Each target has entries of its own, since `f8` and tile sizes differ among targets.
struct Target {
  std::string name;
  std::vector<Entry> entries;

  /// An empty name gives the only program, or with no program, the only kernel.
  Status findEntry(std::string_view entryName, const Entry *&entry) const;
};

struct Manifest {
  /// The release that wrote it.
  std::string producer;
  std::vector<Target> targets;
};

/// One launch of a program makes no more calls than this, and its loops no more iterations.
constexpr uint64_t mostCalls = 1 << 20;

constexpr uint32_t mostChoices = 256;

/// The first bytes of every bundle.
constexpr std::string_view bundleMagic = "HKCBNDL\n";
constexpr size_t bundleHeaderBytes = 24;

/// Checks every index and type, so that using the manifest cannot go out of bounds.
Status verify(const Manifest &manifest);
/// Both verify.
Status writeBundle(const Manifest &manifest, std::string &bytes);
Status readBundle(std::string_view bytes, Manifest &manifest);

/// As in source: "1.5", "2 * F", and "out C: bf16[M, N]".
std::string describe(HkcType type, Word value);
std::string describe(const Entry &entry, const Expr &expr);
std::string describe(const Entry &entry, const Parameter &parameter);

} // namespace hkc::bundle

#endif
