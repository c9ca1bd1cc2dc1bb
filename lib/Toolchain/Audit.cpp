// Counts, checks and tidies assembly text.

#include "hkc/Toolchain/Audit.h"

#include "hkc/Target/Names.h"
#include "hkc/Toolchain/Ptxas.h"

#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Path.h"

using namespace llvm;
using namespace hkc::toolchain;

namespace {

/// One line of AMDGCN or PTX.
struct Line {
  Line(StringRef text, bool amd) {
    std::tie(code, comment) = text.split(amd ? ";" : "//");
    code = code.trim(" \t{}");
    comment = comment.trim();
    StringRef rest = code.starts_with("@") ? getToken(code).second : code; // A PTX predicate.
    std::tie(word, operands) = getToken(rest, " \t;");
    operands = operands.trim();
  }
  bool isLabel() const { return word.ends_with(":"); }
  bool isInstruction() const { return !word.empty() && isAlpha(word.front()) && !isLabel(); }
  bool startsWithAny(std::initializer_list<StringRef> prefixes) const {
    return any_of(prefixes, [&](StringRef prefix) { return word.starts_with(prefix); });
  }

  StringRef code, comment, word, operands;
};

/// Follows `.file` and `.loc` directives.
struct PositionTracker {
  /// Whether the line was one of them.
  bool read(const Line &line) {
    if (line.word != ".file" && line.word != ".loc")
      return false;
    StringRef rest = line.operands;
    unsigned file = 0;
    (void)rest.consumeInteger(10, file);
    if (line.word == ".file") {
      files[file] = sys::path::filename(rest.rtrim('"').rsplit('"').second).str();
      return true;
    }
    position.file = files[file];
    rest = rest.ltrim();
    (void)rest.consumeInteger(10, position.line);
    (void)rest.ltrim().take_while(isDigit).getAsInteger(10, position.column);
    return true;
  }

  Position position;
  std::map<unsigned, std::string> files;
};

void countAmd(const Line &line, LoopCounts &counts) {
  if (line.startsWithAny({"v_mfma", "v_smfmac", "v_wmma"})) {
    ++counts.matrix;
  } else if (line.word.starts_with("v_")) {
    ++(line.word.starts_with("v_accvgpr") ? counts.accumulatorMoves : counts.valu);
  } else if (line.word.starts_with("ds_")) {
    ++(line.startsWithAny({"ds_read", "ds_load", "ds_bpermute", "ds_permute", "ds_swizzle"})
           ? counts.ldsReads
           : counts.ldsWrites);
  } else if (line.word.starts_with("scratch_")) {
    ++counts.scratch;
  } else if (line.startsWithAny({"buffer_load", "global_load", "flat_load"})) {
    bool direct = line.word.contains("_lds_") || line.operands.contains(" lds");
    ++(direct ? counts.directLoads : counts.loads);
  } else if (line.startsWithAny({"buffer_", "global_", "flat_"})) {
    counts.stores += line.word.contains("_store") || line.word.contains("_atomic");
  } else if (line.word.starts_with("s_wait")) {
    ++counts.waits;
    counts.drains += line.operands.contains("vmcnt(0)") ||
                     (line.word == "s_wait_loadcnt" && line.operands == "0x0");
  } else if (line.word == "s_barrier" || line.word == "s_barrier_wait") {
    ++counts.barriers;
  } else if (!line.startsWithAny({"s_nop", "s_branch", "s_cbranch", "s_setprio", "s_sleep",
                                  "s_barrier", "s_clause", "s_delay_alu"})) {
    ++counts.salu;
  }
}

void countPtx(const Line &line, LoopCounts &counts) {
  if (line.startsWithAny({"wgmma.mma_async", "mma."}))
    ++counts.matrix;
  else if (line.startsWithAny({"ld.shared", "ldmatrix", "shfl."}))
    ++counts.ldsReads;
  else if (line.startsWithAny({"st.shared", "stmatrix"}))
    ++counts.ldsWrites;
  else if (line.startsWithAny({"ld.local", "st.local"}))
    ++counts.scratch;
  else if (line.word.starts_with("cp.async") && line.word.contains(".global.shared"))
    ++counts.stores;
  else if (line.word.starts_with("cp.async") && line.word.contains(".global"))
    ++counts.directLoads;
  else if (line.word.starts_with("ld.") && !line.word.starts_with("ld.param"))
    ++counts.loads;
  else if (line.startsWithAny({"st.", "atom.", "red."}))
    ++counts.stores;
  else if (line.word.contains("wait"))
    ++counts.waits;
  else if (line.startsWithAny({"bar.", "barrier.", "mbarrier."}))
    ++counts.barriers;
  else if (!line.startsWithAny({"bra", "wgmma.", "fence.", "cp.async"}))
    ++counts.valu;
}

/// Finds loops by the comments that LLVM puts after each block's label:
///
///     .LBB0_5:   ;   Parent Loop BB0_3 Depth=1
///                ; =>  This Inner Loop Header: Depth=2
///     ; %bb.6:   ;   in Loop: Header=BB0_5 Depth=2
class LoopFinder {
public:
  explicit LoopFinder(bool amd) : amd(amd) {}

  void read(const Line &line) {
    if (tracker.read(line))
      return;
    if (line.isLabel() && line.word.contains("BB")) {
      block = blockName(line.word.drop_back());
      current = parent = "";
      length = 0;
    } else if (line.comment.starts_with("%bb.")) {
      current = "";
      length = 0;
    } else if (line.comment == "rare path" && !current.empty()) {
      loops[std::exchange(current, "")].body.pop_back_n(length);
    }
    if (line.comment.contains("Parent Loop "))
      parent = blockName(line.comment.split("Parent Loop ").second);
    else if (line.comment.contains("Loop Header:"))
      loops[current = block].parent = parent;
    else if (line.comment.contains("in Loop: Header="))
      current = blockName(line.comment.split("Header=").second);
    if (line.isInstruction() && !current.empty()) {
      loops[current].body.emplace_back(line, tracker.position);
      ++length;
    }
  }

  std::vector<LoopCounts> hotLoops() const {
    // A loop's counts take in the loops inside it, such as one that polls a barrier.
    MapVector<StringRef, LoopCounts> totals;
    for (const auto &[name, loop] : loops)
      for (StringRef outer = name; !outer.empty(); outer = parentOf(outer))
        add(loop, totals[outer]);
    bool anyMatrix = any_of(totals, [](const auto &entry) { return entry.second.matrix > 0; });
    auto isWanted = [&](const auto &entry) { return !anyMatrix || entry.second.matrix > 0; };
    std::vector<LoopCounts> hot;
    for (const auto &entry : make_filter_range(totals, isWanted)) {
      if (any_of(totals, [&](const auto &inner) {
            return parentOf(inner.first) == entry.first && isWanted(inner);
          }))
        continue;
      hot.push_back(entry.second);
      hot.back().label = entry.first.str();
    }
    return hot;
  }

private:
  struct Loop {
    StringRef parent;
    SmallVector<std::pair<Line, Position>, 0> body;
  };

  static StringRef blockName(StringRef text) {
    return getToken(text.substr(text.find("BB"))).first;
  }

  StringRef parentOf(StringRef name) const {
    const auto *loop = loops.find(name);
    return loop == loops.end() ? "" : loop->second.parent;
  }

  void add(const Loop &loop, LoopCounts &counts) const {
    for (const auto &[line, position] : loop.body) {
      int matrixBefore = counts.matrix;
      ++counts.instructions;
      (amd ? countAmd : countPtx)(line, counts);
      if (position.line != 0 &&
          (counts.position.line == 0 || (matrixBefore == 0 && counts.matrix == 1)))
        counts.position = position;
    }
  }

  bool amd;
  PositionTracker tracker;
  StringRef block, parent, current;
  /// The instructions that the current block has added to its loop.
  size_t length = 0;
  MapVector<StringRef, Loop, DenseMap<StringRef, unsigned>,
            SmallVector<std::pair<StringRef, Loop>, 0>>
      loops;
};

/// The number after the last `key` in `text`, or 0.
int numberAfter(StringRef text, StringRef key) {
  int value = 0;
  (void)text.rsplit(key).second.ltrim().take_while(isDigit).getAsInteger(10, value);
  return value;
}

/// The number before the last `key` in `text`, or 0.
int numberBefore(StringRef text, StringRef key) {
  return text.contains(key) ? numberAfter(text.rsplit(key).first, " ") : 0;
}

} // namespace

Audit hkc::toolchain::audit(StringRef target, StringRef assembly) {
  Audit result;
  bool amd = isAmd(target);
  LoopFinder finder(amd);
  for (StringRef text : split(assembly, '\n')) {
    // A line of inline PTX may hold several statements.
    for (StringRef statement : split(text, amd ? "\n" : ";")) {
      Line line(statement, amd);
      finder.read(line);
      result.instructions += line.isInstruction();
    }
  }
  result.loops = finder.hotLoops();
  if (!amd)
    return result;
  result.hasRegisters = true;
  result.agprs = numberAfter(assembly, ".agpr_count:");
  // The metadata's `.vgpr_count` is the size of the shared pool, with the AGPRs in it.
  result.vgprs = numberAfter(assembly, ".vgpr_count:") - result.agprs;
  result.sgprs = numberAfter(assembly, ".sgpr_count:");
  result.vgprSpills = numberAfter(assembly, ".vgpr_spill_count:");
  result.sgprSpills = numberAfter(assembly, ".sgpr_spill_count:");
  result.scratchBytes = numberAfter(assembly, ".private_segment_fixed_size:");
  result.occupancy = numberAfter(assembly, "; Occupancy:");
  return result;
}

Expected<std::string> hkc::toolchain::addPtxasFigures(StringRef target, StringRef ptx,
                                                      Audit &audit) {
  std::optional<std::string> ptxas = findPtxas();
  if (!ptxas)
    return createStringError("registers and spills on " + target +
                             " are known only to NVIDIA's ptxas, which is not on PATH");
  Expected<Cubin> cubin = runPtxas(*ptxas, target, ptx);
  if (!cubin)
    return cubin.takeError();
  constexpr int registerBytes = 4;
  audit.hasRegisters = true;
  audit.vgprs = numberAfter(cubin->log, "Used ");
  audit.vgprSpills = numberBefore(cubin->log, " bytes spill stores") / registerBytes;
  audit.scratchBytes = numberBefore(cubin->log, " bytes stack frame");
  return std::move(cubin->bytes);
}

std::string hkc::toolchain::listing(StringRef assembly) {
  std::string result;
  raw_string_ostream stream(result);
  PositionTracker tracker;
  Position shown;
  bool inDebugSection = false;
  for (StringRef text : split(assembly.rtrim('\n'), '\n')) {
    Line line(text, /*amd=*/true);
    if (is_contained({".section", ".text", ".ident", ".amdgpu_metadata"}, line.word))
      inDebugSection = line.operands.starts_with(".debug_");
    if (tracker.read(line) || inDebugSection || line.word.starts_with(".cfi_") ||
        (line.isLabel() && line.startsWithAny({".Ltmp", ".Lfunc_begin"})))
      continue;
    const Position &position = tracker.position;
    if (line.isInstruction() && position.line != 0 &&
        (position.line != shown.line || position.file != shown.file)) {
      shown = position;
      stream << "\t; " << shown.file << ':' << shown.line << '\n';
    }
    stream << text << '\n';
  }
  return result;
}
