// The interpreter's core: a kernel as a tree of instructions on numbered registers.
//
// A register holds only the live positions of its tile, row-major over its axes. Dead positions do
// not exist here, so nothing has to skip them, and no result can depend on one.
//
// Nothing in this layer includes MLIR, so it is cheap to compile with optimisation.

#ifndef HKC_INTERPRETER_MACHINE_H
#define HKC_INTERPRETER_MACHINE_H

#include "Races.h"
#include "Tasks.h"
#include "hkc/Dialect/Tile/Numbers.h"

#include <array>
#include <atomic>
#include <functional>
#include <limits>
#include <optional>
#include <string>
#include <vector>

namespace hkc::interpreter {

using tile::Bits;
using tile::Format;
/// Numbers of registers, or of axes.
using Indices = std::vector<unsigned>;

struct Memory {
  uint8_t *data = nullptr;
  std::vector<int64_t> shape, strides;
  /// For a symmetric tensor, by rank: the bytes from this copy to that rank's.
  std::vector<int64_t> distances;
  /// Of this copy, and for a symmetric tensor of each rank's. Null if nothing writes the tensor.
  Shadow *shadow = nullptr;
  std::vector<Shadow *> shadows;
  /// In elements, from the start of the parameter or temp that this is a view of.
  int64_t offset = 0;
};

struct Register {
  Format format = Format::I64;
  Indices axes;
  std::vector<Bits> data;
  /// Like `data`, or empty if there are none.
  std::vector<Taint> taints;
  /// For a tensor.
  const Memory *memory = nullptr;
  /// The rank whose copy it is; nothing for this rank's.
  std::optional<Bits> peer;
};

struct Instruction;

struct Body {
  Indices arguments;
  std::vector<Instruction> instructions;
  /// The operands of the terminator.
  Indices results;
};

struct Instruction {
  enum class Opcode : uint8_t {
    Constant,
    Axis,
    Map,
    Broadcast,
    Extern,
    Load,
    Store,
    Atomic,
    Wait,
    Fence,
    On,
    Sum,
    Extreme,
    Argmax,
    Dot,
    Reindex,
    Scan,
    TopK,
    Print,
    Assert,
    // Control flow comes last.
    Grid,
    For,
    While,
    If,
  };
  enum class Update : uint8_t { Combine, Exchange, CompareExchange, None, Print, Fail };
  /// The functions whose result may not depend on every operand. The last two are on `bool`.
  enum class Choice : uint8_t { None, Select, And, Or };

  Opcode opcode = Opcode::Constant;
  /// In the order of the op's own.
  Indices operands, results;
  std::vector<Body> bodies;
  /// The axes that it names.
  Indices axes;
  /// For `Map`, `Extreme` and an `Atomic` that combines.
  tile::MapKind function{};
  Update update = Update::Combine;
  Choice choice = Choice::None;
  Ordering ordering;
  Bits constant = 0;
  /// For `Scan`: that it runs backwards. For `Extreme`: that it is a minimum.
  bool reverse = false;
  std::string text;
  /// Of a `Grid`'s indices.
  std::vector<std::string> names;
  mlir::Operation *source = nullptr;
};

struct Fault {
  mlir::Operation *source = nullptr;
  std::string message;
  mlir::Operation *noted = nullptr;
  std::string note;
};

/// What a step pays for, so that it takes about as long whatever the instruction.
constexpr size_t elementsPerStep = 16, productsPerStep = 128;

/// What one run shares among its kernels.
struct Budget {
  uint64_t steps = 0, maxSteps = 0;
  const std::atomic<bool> *interrupt = nullptr;
  Tasks tasks;
  UnwrittenReads unwritten;
  std::optional<RaceDetector> races;
};

class Machine {
public:
  struct Axis {
    int64_t size = 1, begin = 0;
    /// The number of live positions.
    size_t extent = 0;
    /// Where to keep the most that it has had; the machine's copies share that.
    int64_t *longest = nullptr;
  };

  std::vector<Register> registers;
  std::vector<Axis> axes;
  Budget *budget = nullptr;
  size_t rank = 0;
  std::function<void(const std::string &)> printLine;
  /// Why `run` failed.
  Fault fault;

  bool run(const Body &body);

private:
  using Buffer = std::vector<Bits>;
  /// The shadow of the copy that an access reaches, and the cell of address 0.
  struct Place {
    Shadow *shadow = nullptr;
    int64_t origin = 0;
  };
  static constexpr int64_t outside = std::numeric_limits<int64_t>::min();

  // Machine.cpp: control flow and bookkeeping.
  bool execute(const Instruction &instruction);
  bool dispatch(const Instruction &instruction);
  bool fail(const Instruction &instruction, std::string message);
  bool spend(const Instruction &instruction, uint64_t steps);
  /// Checks that the instruction's tiles fit in memory, and sizes its results.
  bool prepare(const Instruction &instruction);
  int64_t scalar(unsigned index) const { return static_cast<int64_t>(registers[index].data[0]); }
  /// Copies registers as if all at once, from `from[skipFrom...]` to `to[skipTo...]`.
  void assign(const Indices &to, size_t skipTo, const Indices &from, size_t skipFrom);
  bool runGrid(const Instruction &instruction);
  bool runFor(const Instruction &instruction);
  bool runWhile(const Instruction &instruction);
  bool runExtern(const Instruction &instruction);
  bool runScan(const Instruction &instruction);
  bool runReport(const Instruction &instruction);

  // Tiles.cpp: operations on whole tiles.
  size_t countOf(const Indices &over) const;
  /// The stride along each of `over` of data laid out over `own`; 0 along an axis that it lacks.
  std::vector<size_t> stridesOf(const Indices &own, const Indices &over) const;
  /// The offset that `strides` give to each position of `over`.
  void offsetsOf(const Indices &over, const std::vector<size_t> &strides, Buffer &offsets) const;
  /// `data`, laid out over `own`, rearranged and repeated over `over`. May use `scratch`.
  const Bits *view(const Bits *data, const Indices &own, const Indices &over,
                   Buffer &scratch) const;
  const Bits *view(unsigned index, const Indices &over, Buffer &scratch) const {
    return view(registers[index].data.data(), registers[index].axes, over, scratch);
  }
  /// Fills register `index` from data laid out over `own`.
  void fill(unsigned index, const Bits *data, const Indices &own);
  Indices axesOfAll(const Indices &operands) const;
  void runAxis(const Instruction &instruction);
  void runMap(const Instruction &instruction);
  void runReduce(const Instruction &instruction);
  void runDot(const Instruction &instruction);
  void reindex(const Instruction &instruction, const Buffer &from, Buffer &to);
  void runTopK(const Instruction &instruction);

  // Access.cpp: tensors.
  /// Sets `addresses` for the tensor that is operand `first`, whose indices follow it.
  Place locate(const Instruction &instruction, size_t first, const Indices &over);
  /// Fails on a race. A wait gives the counts that it waited for.
  bool checkOrder(const Instruction &instruction, const Place &place, const Bits *least = nullptr);
  bool runLoad(const Instruction &instruction);
  bool runStore(const Instruction &instruction);
  bool runAtomic(const Instruction &instruction);
  void runAppend(const Instruction &instruction);
  bool runWait(const Instruction &instruction);

  // Shadow.cpp: values that come from unwritten elements.
  bool requireDefined(const Instruction &instruction, llvm::ArrayRef<unsigned> operands);
  /// Fails if one decides a branch, a bound, or where a write goes.
  bool checkOperands(const Instruction &instruction);
  /// These two go by `addresses`.
  void readTaints(const Instruction &instruction, const Place &place);
  void writeTaints(const Instruction &instruction, const Place &place, const Indices &over);
  /// Adds the operand's to `taints`, which are laid out over `over`. Along `mixed`, and the axes
  /// that `over` lacks, one position taints all.
  void spread(unsigned operand, const Indices &mixed, const Indices &over, Buffer &taints) const;
  Buffer taintsOfChoice(const Instruction &instruction) const;
  Buffer taintsOfScan(const Instruction &instruction) const;
  void propagateTaints(const Instruction &instruction);

  std::array<Buffer, 3> buffers;
  std::vector<Buffer> transfers;
  /// In elements; `outside` where an index is out of range.
  std::vector<int64_t> addresses;
  /// Beyond the one element that each scalar starts with.
  size_t elementsHeld = 0;
  /// The point of the grid that is running, if races are checked.
  Point point;
};

/// The members of `all` that are, or are not, in `some`.
Indices filter(const Indices &all, const Indices &some, bool keep);
Indices concatenate(Indices first, const Indices &second);

} // namespace hkc::interpreter

#endif
