// The interpreter's core: a kernel as a tree of instructions on numbered registers.
//
// A register holds only the live positions of its tile, row-major over its axes. Dead positions do
// not exist here, so nothing has to skip them, and no result can depend on one.
//
// Nothing in this layer includes MLIR, so it is cheap to compile with optimisation.

#ifndef HKC_INTERPRETER_MACHINE_H
#define HKC_INTERPRETER_MACHINE_H

#include "Tasks.h"
#include "hkc/Dialect/Tile/Numbers.h"

#include <array>
#include <atomic>
#include <functional>
#include <optional>
#include <string>
#include <vector>

namespace mlir {
class Operation;
} // namespace mlir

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
};

struct Register {
  Format format = Format::I64;
  Indices axes;
  std::vector<Bits> data;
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
    Grid,
    For,
    While,
    If,
  };
  enum class Update : uint8_t { Combine, Exchange, CompareExchange, None, Print, Fail };

  Opcode opcode = Opcode::Constant;
  /// In the order of the op's own.
  Indices operands, results;
  std::vector<Body> bodies;
  /// The axes that it names.
  Indices axes;
  /// For `Map`, `Extreme` and an `Atomic` that combines.
  tile::MapKind function{};
  Update update = Update::Combine;
  Bits constant = 0;
  /// For `Scan`: that it runs backwards. For `Extreme`: that it is a minimum.
  bool reverse = false;
  std::string text;
  mlir::Operation *source = nullptr;
};

struct Fault {
  mlir::Operation *source = nullptr;
  std::string message;
};

/// What one run shares among its kernels.
struct Budget {
  uint64_t steps = 0, maxSteps = 0;
  const std::atomic<bool> *interrupt = nullptr;
  Tasks tasks;
};

class Machine {
public:
  struct Axis {
    int64_t size = 1, begin = 0;
    /// The number of live positions.
    size_t extent = 0;
  };

  std::vector<Register> registers;
  std::vector<Axis> axes;
  Budget *budget = nullptr;
  std::function<void(const std::string &)> printLine;
  /// Why `run` failed.
  Fault fault;

  bool run(const Body &body);

private:
  using Buffer = std::vector<Bits>;

  // Machine.cpp: control flow and bookkeeping.
  bool execute(const Instruction &instruction);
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
  void runReindex(const Instruction &instruction);
  void runTopK(const Instruction &instruction);

  // Access.cpp: tensors.
  /// Sets `addresses` for the tensor that is operand `first`, whose indices follow it.
  void locate(const Instruction &instruction, size_t first, const Indices &over);
  void runLoad(const Instruction &instruction);
  void runStore(const Instruction &instruction);
  void runAtomic(const Instruction &instruction);
  void runAppend(const Instruction &instruction);
  bool runWait(const Instruction &instruction);

  std::array<Buffer, 3> buffers;
  std::vector<Buffer> transfers;
  /// In elements; `outside` where an index is out of range.
  std::vector<int64_t> addresses;
  /// Beyond the one element that each scalar starts with.
  size_t elementsHeld = 0;
};

/// The members of `all` that are, or are not, in `some`.
Indices filter(const Indices &all, const Indices &some, bool keep);
Indices concatenate(Indices first, const Indices &second);

} // namespace hkc::interpreter

#endif
