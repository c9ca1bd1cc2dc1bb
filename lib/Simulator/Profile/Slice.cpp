// Finds a slice by liveness analysis on the machine code.
//
// A vector write replaces only the active lanes, so it ends a register's life only if all lanes
// are active, or if no lane can become active between it and the uses.
//
// Compilers spill unrelated scalars to the lanes of one register, so a lane that is read by its
// number lives by itself.

#include "Profile/Slice.h"
#include "Profile/Tracer.h"

#include <algorithm>
#include <bitset>
#include <map>

namespace hkc::sim {
namespace {

using Registers = std::bitset<reg::count>;
using Action = Slice::Action;

bool writes(const Instruction &in, unsigned number) {
  return std::ranges::any_of(in.getWrites(), [&](Span span) {
    return number >= span.first && number < unsigned(span.first) + span.count;
  });
}

bool writesExec(const Instruction &in) {
  return writes(in, reg::exec) || writes(in, reg::exec + 1);
}

bool readsFloats(const Instruction &in) {
  return in.unit == Unit::Vector && in.src[0].type >= Type::F16;
}

enum class Goal : uint8_t {
  Run,            ///< All that addresses and branches may need.
  Addresses,      ///< What reaches an address in registers.
  Integers,       ///< What reaches an address or a branch as an integer, in registers.
  SharedIntegers, ///< The same, or a few at a time through LDS.
};

class Slicer {
public:
  Slicer(const Kernel &kernel, Goal goal, bool withLdsAddresses, bool isRehearsal)
      : kernel(kernel), goal(goal), code(kernel.code->getInstructions()),
        withLdsAddresses(withLdsAddresses), isRehearsal(isRehearsal), masks(code.size()),
        lives(code.size()) {
    maySkipVectors =
        std::ranges::any_of(code, [&](const Instruction &in) { return isNamed(in, "s_setvskip"); });
    slice.entries.resize(code.size());
  }

  Slice run();

private:
  /// What is known of the lane mask before an instruction.
  struct Mask {
    bool reached = false, isFull = true;
    std::bitset<reg::scc> restorers; ///< Pairs that bring back the full mask when joined to it.
  };
  struct Live {
    Registers needed;
    Registers inOtherLanes;             ///< Those of which inactive lanes may be needed too.
    std::map<unsigned, uint64_t> lanes; ///< By register: those that are needed by themselves.
    bool operator==(const Live &) const = default;
  };

  template <typename Function>
  void forEachSuccessor(const Instruction &in, Function visit) const {
    if (in.is(Branch))
      visit(in.target);
    if (!in.is(NoFallThrough))
      visit(in.index + 1);
  }
  bool isNamed(const Instruction &in, std::string_view prefix) const {
    return kernel.code->getText(in).starts_with(prefix);
  }
  unsigned place(unsigned number) const { return reg::place(number, kernel.getAgprShift()); }

  Mask advance(const Instruction &in, Mask mask) const;
  void findMasks();
  Action choose(const Instruction &in, bool resultIsNeeded) const;
  void noteLoad(const Instruction &in);
  uint64_t namedLane(const Instruction &in) const;
  bool writesNeededLanes(const Instruction &in, Live &live) const;
  bool update(const Instruction &in);

  const Kernel &kernel;
  Goal goal;
  std::span<const Instruction> code;
  bool withLdsAddresses, isRehearsal;
  std::vector<Mask> masks;
  std::vector<Live> lives;
  Slice slice;
  bool maySkipVectors = false, needsEverything = false, needsLds = false, needsAllPrivate = false;
  std::vector<int32_t> privateOffsets; ///< Of spill slots that are needed.
};

/// Follows the compiler's idioms for divergent branches and loops.
Slicer::Mask Slicer::advance(const Instruction &in, Mask mask) const {
  const Operand *other = nullptr;
  bool readsExec = false, restores = false;
  for (const Operand &source : std::span(in.src, in.numSources))
    if (in.unit == Unit::Scalar && source.kind == Operand::Scalar && source.reg < reg::scc) {
      readsExec |= source.reg == reg::exec;
      restores |= mask.restorers[source.reg];
      if (source.reg != reg::exec)
        other = &source;
    }
  bool savesFull = in.unit == Unit::Scalar && mask.isFull &&
                   (in.is(WritesExec) || (readsExec && isNamed(in, "s_mov_b")));
  for (Span span : in.getWrites())
    if (span.first < reg::exec)
      for (unsigned i = span.first; i < unsigned(span.first) + span.count; ++i)
        mask.restorers[i] = i == span.first && (savesFull || restores);
  if (!writesExec(in))
    return mask;
  if (mask.isFull && other && (isNamed(in, "s_andn2_b64") || isNamed(in, "s_and_not1_b32")))
    mask.restorers[other->reg] = true;
  mask.isFull = restores && (isNamed(in, "s_or_b") || isNamed(in, "s_mov_b"));
  if (mask.isFull)
    mask.restorers.reset();
  return mask;
}

void Slicer::findMasks() {
  masks[kernel.entry].reached = true;
  for (bool changed = true; std::exchange(changed, false);)
    for (const Instruction &in : code) {
      if (!masks[in.index].reached)
        continue;
      // These reach code or registers that their operands do not name.
      needsEverything |= in.is(Jump | WritesM0) || (in.is(ReadsM0) && in.unit < Unit::Lds);
      Mask after = advance(in, masks[in.index]);
      forEachSuccessor(in, [&](unsigned index) {
        Mask &mask = masks[index];
        Mask merged{true, mask.isFull && after.isFull, mask.restorers | after.restorers};
        changed |=
            !mask.reached || merged.isFull != mask.isFull || merged.restorers != mask.restorers;
        mask = merged;
      });
    }
}

Action Slicer::choose(const Instruction &in, bool resultIsNeeded) const {
  bool isIndexSized = in.unit == Unit::Lds && in.src[Data0].count <= 2;
  bool feedsLds = needsLds && (goal == Goal::Run || (goal == Goal::SharedIntegers && isIndexSized));
  switch (in.unit) {
  case Unit::Matrix:
    return resultIsNeeded ? Action::Clear : Action::Skip;
  case Unit::Lds:
    if (resultIsNeeded || (in.is(Stores) && feedsLds))
      return Action::Execute;
    return withLdsAddresses && in.is(Loads | Stores) ? Action::Locate : Action::Skip;
  case Unit::Memory: {
    if (resultIsNeeded || (in.is(ToLds) && feedsLds))
      return Action::Execute;
    if (in.is(Private)) {
      constexpr int widest = 16;
      bool feedsLoad = std::ranges::any_of(privateOffsets, [&](int32_t offset) {
        return in.src[Address] || in.src[Base] || std::abs(offset - in.offset) < widest;
      });
      return in.is(Stores) && (needsAllPrivate || feedsLoad) ? Action::Execute : Action::Skip;
    }
    bool signals = slice.workgroupsCommunicate && (in.is(Updates) || in.sc0 || in.sc1);
    if (in.is(Stores) && (signals || (in.is(Flat) && feedsLds)))
      return Action::Execute;
    return in.is(Loads | Stores) ? Action::Locate : Action::Skip;
  }
  case Unit::ScalarMemory:
    if (in.is(Stores) && !resultIsNeeded)
      return slice.workgroupsCommunicate ? Action::Execute : Action::Locate;
    [[fallthrough]];
  default:
    if (goal == Goal::Addresses ? !resultIsNeeded : goal >= Goal::Integers && readsFloats(in))
      return Action::Skip;
    // A mode decides what later instructions do.
    if (isNamed(in, "s_setvskip") || isNamed(in, "s_setreg"))
      return Action::Execute;
    bool synchronizes =
        (in.is(Barrier | Sleep) && slice.wavesCommunicate) || marksStage(*kernel.code, in);
    return resultIsNeeded || synchronizes || in.is(Branch | Jump | NoFallThrough) ||
                   writesExec(in) || (needsEverything && in.unit == Unit::Scalar)
               ? Action::Execute
               : Action::Skip;
  }
}

/// A load that is needed needs the stores that may feed it.
void Slicer::noteLoad(const Instruction &in) {
  if (in.unit == Unit::Lds || in.is(Flat))
    needsLds = true;
  if (in.is(Flat) || (in.is(Private) && (in.src[Address] || in.src[Base])))
    needsAllPrivate = true;
  else if (in.is(Private) && std::ranges::count(privateOffsets, in.offset) == 0)
    privateOffsets.push_back(in.offset);
  if (!isRehearsal && in.unit != Unit::Lds && !in.is(Private) && (in.sc0 || in.sc1))
    slice.workgroupsCommunicate = true;
  slice.wavesCommunicate = needsLds || slice.workgroupsCommunicate;
}

/// As a bit, or 0 unless the instruction reads or writes one lane that a constant names.
uint64_t Slicer::namedLane(const Instruction &in) const {
  bool namesOne = in.is(LaneAccess) && in.src[1].kind == Operand::Integer && !maySkipVectors;
  return namesOne ? uint64_t(1) << in.src[1].value % in.lanes : 0;
}

/// Ends the life of a lane that is written by its number. Any other write needs the whole register.
bool Slicer::writesNeededLanes(const Instruction &in, Live &live) const {
  bool writesAny = false;
  for (Span span : in.getWrites())
    for (unsigned i = place(span.first); i < place(span.first) + span.count; ++i) {
      auto found = live.lanes.find(i);
      if (found == live.lanes.end())
        continue;
      uint64_t lane = namedLane(in), written = lane ? found->second & lane : found->second;
      writesAny |= written != 0;
      if (!lane)
        live.needed[i] = live.inOtherLanes[i] = true;
      if (!(found->second &= ~written))
        live.lanes.erase(found);
    }
  return writesAny;
}

bool Slicer::update(const Instruction &in) {
  Live live;
  forEachSuccessor(in, [&](unsigned index) {
    live.needed |= lives[index].needed;
    live.inOtherLanes |= lives[index].inOtherLanes;
    for (auto [number, lanes] : lives[index].lanes)
      live.lanes[number] |= lanes;
  });
  // Caution about inactive lanes would take each earlier tenant of a register for an index.
  bool isFull = masks[in.index].isFull || goal != Goal::Run;
  bool resultIsNeeded = writesNeededLanes(in, live);
  bool writesSomeLanes = (in.is(LaneAccess) && (goal == Goal::Run || namedLane(in))) ||
                         in.dpp != Dpp::None || (in.is(Loads) && in.unused == Unused::Preserve);
  // For a 32-bit result, compilers pair the addend with whatever register lies next to it.
  bool isLowHalf = goal != Goal::Run &&
                   (isNamed(in, "v_mad_u64_u32") || isNamed(in, "v_mad_co_u64_u32")) &&
                   !live.needed[place(in.dst.reg + 1)];
  bool mayNotWrite = maySkipVectors && in.unit >= Unit::Vector;
  for (Span span : in.getWrites())
    for (unsigned i = place(span.first); i < place(span.first) + span.count; ++i) {
      resultIsNeeded |= live.needed[i] || needsEverything;
      bool isWhole = !writesSomeLanes && (isFull || !live.inOtherLanes[i]);
      if (!mayNotWrite && (i < reg::firstVgpr || isWhole))
        live.needed[i] = live.inOtherLanes[i] = false;
    }
  if (writesExec(in) && !isNamed(in, "s_and_saveexec") && !isNamed(in, "v_cmpx"))
    live.inOtherLanes = live.needed;

  Action action = choose(in, resultIsNeeded);
  if (action == Action::Execute && in.is(Loads))
    noteLoad(in);
  bool crossesLanes = in.is(LaneAccess | LaneSwap) || in.dpp != Dpp::None;
  if (action == Action::Execute || action == Action::Locate)
    for (Span span : in.getReads()) {
      if (action == Action::Locate && (span.role == Span::Data || span.first == reg::m0))
        continue;
      if (uint64_t lane = namedLane(in); lane && span.first >= reg::firstVgpr) {
        if (in.dst.kind == Operand::Scalar)
          live.lanes[place(span.first)] |= lane;
        continue;
      }
      span.count = isLowHalf ? 1 : span.count;
      for (unsigned i = place(span.first); i < place(span.first) + span.count; ++i) {
        live.needed[i] = true;
        live.inOtherLanes[i] = live.inOtherLanes[i] || crossesLanes;
      }
    }
  bool changed = action != slice.entries[in.index].action || !(live == lives[in.index]);
  slice.entries[in.index].action = action;
  lives[in.index] = std::move(live);
  return changed;
}

Slice Slicer::run() {
  findMasks();
  for (bool changed = true; std::exchange(changed, false);)
    for (size_t i = code.size(); i-- > 0;)
      if (masks[i].reached || needsEverything)
        changed |= update(code[i]);
  slice.entries.back().action = Action::Execute;
  for (size_t i = code.size(); i-- > 0;)
    slice.entries[i].next = slice.entries[i].action == Action::Skip ? slice.entries[i + 1].next : i;
  return std::move(slice);
}

} // namespace

Slice findSlice(const Kernel &kernel, bool withLdsAddresses, bool isRehearsal) {
  return Slicer(kernel, Goal::Run, withLdsAddresses, isRehearsal).run();
}

std::vector<bool> findSteeringLoads(const Kernel &kernel) {
  std::vector<bool> steers(kernel.code->getInstructions().size());
  // A persistent kernel's tasks share their registers and LDS, so the wider goals mix them up.
  bool hasTasks = std::ranges::any_of(kernel.code->getInstructions(), [&](const Instruction &in) {
    return marksStage(*kernel.code, in);
  });
  for (Goal goal : hasTasks ? std::vector{Goal::Integers}
                            : std::vector{Goal::Addresses, Goal::SharedIntegers}) {
    Slice slice = Slicer(kernel, goal, false, true).run();
    for (const Instruction &in : kernel.code->getInstructions())
      if (in.is(Loads) && slice.entries[in.index].action == Action::Execute)
        steers[in.index] = true;
  }
  return steers;
}

} // namespace hkc::sim
