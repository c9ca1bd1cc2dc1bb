// Decides which workgroup takes which point of the grid.
//
// Hardware deals workgroups to chiplets in rotation. Every order here is a chain of bijections on
// the workgroup's number, so it can change what is cached but never what is computed.

#include "hkc/Analysis/Dots.h"
#include "hkc/Analysis/Index.h"
#include "hkc/Analysis/Ordering.h"
#include "hkc/Analysis/Reasons.h"
#include "hkc/Transforms/Expr.h"
#include "hkc/Transforms/Steps.h"
#include "hkc/Transforms/Task.h"

using namespace mlir;

namespace hkc {

/// A window is about as tall as the tiles that share an L2 are wide.
constexpr int64_t kWindowElements = 2048, kDefaultChunk = 32;

/// The grid's indices that `value` depends on, as bits.
static uint64_t dependences(Value value, tile::GridOp grid) {
  uint64_t found = 0;
  SetVector<Value> values;
  values.insert(value);
  for (size_t next = 0; next < values.size(); ++next) {
    Value current = values[next];
    // Tiled loops that start at different places still mostly sweep the same data.
    if (auto axis = current.getDefiningOp<tile::AxisOp>()) {
      if (!scf::getForInductionVarOwner(axis.getBegin()))
        values.insert(axis.getBegin());
    } else if (Operation *op = current.getDefiningOp())
      values.insert_range(op->getOperands());
    else if (auto loop = scf::getForInductionVarOwner(current))
      values.insert(loop.getLowerBound());
    else if (current.getParentBlock()->getParentOp() == grid)
      found |= uint64_t(1) << cast<BlockArgument>(current).getArgNumber() % 64;
  }
  return found;
}

namespace {
class GridMapper {
public:
  explicit GridMapper(Kernel kernel)
      : kernel(kernel), grid(*kernel.body().getOps<tile::GridOp>().begin()),
        b(withName(grid.getLoc(), {}), grid), rank(grid.getNames().size()),
        chiplets(isTask(kernel) ? 1 : kernel.target().chiplets),
        number(b.getIntegerType(kernel.narrow() ? 32 : 64, false)) {}

  void run() {
    Presence presence = presenceOf(kernel);
    bool meets = kernel.op->hasAttr(tile::kMeets);
    bool acquires = meets && readsPeersAtOnce(kernel),
         releases = meets && leavesWritesUnreleased(kernel);
    takeBoundsFromLaunch();
    Value role = takeOutRoles();
    DotPlans dots = planDots(kernel);
    chooseOrder(!dots.plans.empty());
    // Where a producer runs ahead into the next tile, staying resident hides each tile's start.
    // Workgroups of a single group of waves hide it by sharing a unit.
    bool persistent = llvm::any_of(dots.plans, [&](auto &dot) {
      const MatrixAtom &atom = *dot.second.atom;
      return atom.readsShared() && kernel.waves() > countOf(atom.accumulator.waves);
    });
    giveReason(kernel, "grid: persistent",
               persistent ? "A resident workgroup loads its next tile while it finishes this one."
                          : "Staying resident pays only where a producer feeds several groups.");
    if (auto asked = kernel.setting("grid", "", "persistent"))
      persistent = integerOf(asked);
    kernel.record("grid: order = " + describeOrder() + ", persistent = " + Twine(int(persistent)));

    Expr total(b, number, 1);
    for (auto [lower, upper, step, name] :
         llvm::zip(grid.getLower(), grid.getUpper(), grid.getSteps(), grid.getNames())) {
      Expr count = (Expr(b, upper) - lower).max(0).cdiv(Expr(b, step).max(0));
      counts.push_back(count.to(number).named(cast<StringAttr>(name).getValue() + "_count"));
      total = total * counts.back();
    }
    total.named("points");
    auto workgroup = block::WorkgroupOp::create(b, b.getI64Type(), b.getI64Type());
    Value id = workgroup.getId(), stride = workgroup.getCount();
    if (role)
      divideAmongRoles(role, id, stride);
    if (meets)
      block::MeetOp::create(b, "open", acquires);
    // A launch cannot be made large enough for every grid.
    if (presence.workgroups || (!isTask(kernel) && (persistent || !kernel.narrow()))) {
      Value end =
          kernel.narrow() ? total.min(1 << 30).to(b.getI64Type()) : total.to(b.getI64Type());
      auto loop = scf::ForOp::create(b, id, end, stride);
      if (meets)
        block::MeetOp::create(b, "close", releases);
      loop->setAttr(block::kParallel, b.getUnitAttr());
      id = loop.getInductionVar();
      id.setLoc(withName(b.getLoc(), "point"));
      b.setInsertionPointToStart(loop.getBody());
      kernel.setInteger(Kernel::kLoops, persistent);
    }
    Expr own = Expr(b, id).to(number);
    if (persistent && !isTask(kernel) && !presence.workgroups && uneven && order == "head_first")
      own = backAndForth(own, total, Expr(b, workgroup.getCount()).to(number));
    inlineBody(locate(own, total));
  }

private:
  StringRef nameOf(unsigned dim) { return cast<StringAttr>(grid.getNames()[dim]); }

  /// The launch counts the grid's points, so a bound that a GPU might round otherwise is its own.
  void takeBoundsFromLaunch() {
    DenseSet<Value> rounded;
    for (auto map : kernel.body().getOps<tile::MapOp>()) {
      bool divides = map.getKind() == tile::MapKind::Div || map.getKind() == tile::MapKind::Cdiv;
      if (tile::isRealFunction(map.getKind()) || (divides && map.getType().isF32()) ||
          llvm::any_of(map.getInputs(), [&](Value input) { return rounded.contains(input); }))
        rounded.insert(map);
    }
    constexpr std::array parts = {"_from", "_to", "_step"};
    for (unsigned place = 0; place < parts.size() * rank; ++place) {
      Value bound =
          std::array{grid.getLower(), grid.getUpper(), grid.getSteps()}[place % 3][place / 3];
      if (!rounded.contains(bound))
        continue;
      auto atStart = OpBuilder::atBlockBegin(&kernel.body());
      Location loc = withName(bound.getLoc(), nameOf(place / 3) + parts[place % 3]);
      bound.replaceAllUsesWith(block::BoundOp::create(atStart, loc, bound.getType(), place));
    }
  }

  /// Takes the role out of the grid's indices. Returns what stands for it until it is known.
  Value takeOutRoles() {
    shares = grid->getAttrOfType<DenseI64ArrayAttr>(tile::kRoles);
    if (!shares)
      return {};
    Value role = block::WorkgroupOp::create(b, b.getI64Type(), b.getI64Type()).getId();
    grid.getBody()->getArgument(0).replaceAllUsesWith(role);
    grid.getBody()->eraseArgument(0);
    SmallVector<Value> bounds;
    for (ValueRange list : {grid.getLower(), grid.getUpper(), grid.getSteps()})
      llvm::append_range(bounds, list.drop_front());
    grid->setOperands(bounds);
    grid.setNamesAttr(b.getArrayAttr(grid.getNames().getValue().drop_front()));
    --rank;
    return role;
  }

  /// Gives each role a run of workgroups, at least one long. `id` and `count` become the
  /// workgroup's number within its role, and the number that the role has.
  void divideAmongRoles(Value placeholder, Value &id, Value &count) {
    Expr own(b, id), all(b, count), start(b, b.getI64Type(), 0);
    Expr role = start, first = start, last = all;
    int64_t total = llvm::sum_of(shares.asArrayRef()), before = 0;
    for (int64_t next = 1; next < shares.size(); ++next) {
      before += shares[next - 1];
      start = (all * before / total).min(all - (shares.size() - next)).max(start + 1);
      Expr isPast = own >= start;
      role = role + isPast.to(b.getI64Type());
      first = isPast.select(start, first);
      last = isPast.select(last, last.min(start));
    }
    id = (own - first).max(0).min(own).named("id_in_role");
    count = (last - first).max(1).min(all).named("role_size");
    placeholder.replaceAllUsesWith(role.named("role"));
    placeholder.getDefiningOp()->erase();
  }

  std::string describeOrder() {
    if (order == "chiplet")
      return llvm::formatv("chiplet(window = {0}, chunk = {1})", window, chunk);
    return order == "linear" ? order.str() : llvm::formatv("{0}({1})", order, nameOf(head)).str();
  }

  void chooseOrder(bool matrices) {
    // Indices that no streamed tile depends on: their workgroups all read the same data.
    uint64_t streamed = 0;
    grid.walk([&](Operation *op) {
      auto load = dyn_cast<tile::LoadOp>(op);
      if (load && tile::axesOf(load.getType()).size() > 1 && op->getParentOfType<scf::ForOp>())
        streamed |= dependences(load, grid);
      if (auto loop = dyn_cast<scf::ForOp>(op)) {
        lengthening |= dependences(loop.getUpperBound(), grid);
        uneven |= lengthening || dependences(loop.getLowerBound(), grid);
      }
    });
    for (unsigned dim = 0; dim < rank; ++dim)
      if (streamed >> dim % 64 & 1)
        head = dim;
    shared = ~streamed;
    bool sharing = streamed && unsigned(llvm::popcount(streamed)) < rank;
    order = !matrices || rank < 2 ? "linear" : (sharing ? "head_first" : "chiplet");
    giveReason(kernel, "grid: order",
               order == "linear" ? "No dot shares its operands along two indices of the grid."
               : sharing ? "Workgroups with one value of this index stream the same tiles, so they "
                           "should meet in one L2."
                         : "Neighbouring workgroups share rows and columns of the operands, so "
                           "each L2 gets a compact window of them.");
    int64_t tall = rank < 2 ? 1 : constantOf(grid.getSteps()[rank - 2]).value_or(1);
    window = std::clamp<int64_t>(kWindowElements / std::max<int64_t>(tall, 1), 1, 16);
    chunk = chiplets > 1 ? kDefaultChunk : 1;

    tile::SettingAttr asked = kernel.setting("grid", "", "order");
    if (!asked)
      return;
    order = wordOf(asked);
    for (NamedAttribute option : asked.getOptions()) {
      if (auto value = dyn_cast<IntegerAttr>(option.getValue()))
        (option.getName() == "window" ? window : chunk) = value.getInt();
      else if (const auto *named = llvm::find(grid.getNames(), option.getName());
               named != grid.getNames().end())
        head = named - grid.getNames().begin();
    }
    if (rank == 0)
      order = "linear";
  }

  /// Renumbers so that each chiplet gets runs of `run` consecutive points. What is left over after
  /// the last whole round keeps its number, and so is dealt out evenly.
  Expr inRuns(Expr id, Expr total, Expr run) {
    if (chiplets == 1)
      return id;
    Expr round = run * chiplets, turn = id / chiplets;
    Expr moved = turn / run * round + id % chiplets * run + turn % run;
    return (id < total / round * round).select(moved, id).named("local");
  }

  /// Reverses every other whole round, so that no resident workgroup always gets the longer loops.
  static Expr backAndForth(Expr id, Expr total, Expr workgroups) {
    Expr round = id / workgroups;
    Expr reverses = (round % 2).equals(1) & (round < total / workgroups);
    return reverses.select((round + 1) * workgroups - 1 - id % workgroups, id).named("balanced");
  }

  /// Splits `id` into the indices `dims`, the last varying fastest.
  void split(Expr id, ArrayRef<unsigned> dims) {
    for (unsigned dim : llvm::reverse(dims)) {
      indices[dim] = dim == dims.front() ? id : id % counts[dim];
      id = id / counts[dim];
    }
  }

  void locateWindowed(Expr id, ArrayRef<unsigned> dims) {
    Expr rows = counts[rank - 2], columns = counts[rank - 1];
    if (rank > 2) {
      split(id / (rows * columns), dims.drop_back(2));
      id = id % (rows * columns);
    }
    Expr tall = rows.min(window), band = (tall * columns).named("band");
    Expr top = (id / band * tall).named("top"), height = (rows - top).min(tall).named("height");
    indices[rank - 2] = top + id % band % height;
    indices[rank - 1] = id % band / height;
  }

  void locateByHeads(Expr id, Expr total) {
    // A head's blocks are the indices after it, and those before it that share its data.
    SmallVector<unsigned> slow, blocks;
    Expr perHead(b, number, 1);
    for (unsigned dim = 0; dim < rank; ++dim) {
      if (dim == head)
        continue;
      bool isBlock = dim > head || (~shared && (shared >> dim % 64 & 1));
      (isBlock ? blocks : slow).push_back(dim);
      perHead = isBlock ? perHead * counts[dim] : perHead;
    }
    bool headFirst = order.ends_with("head_first");
    if (order == "head_first")
      id = inRuns(id, total, (total / (perHead * chiplets) * perHead).max(1));
    slow.insert(slow.end(), blocks.begin(), blocks.end());
    slow.insert(headFirst ? slow.end() - blocks.size() : slow.end(), head);
    split(id, slow);
    if (order == "swizzled_block_first")
      indices[head] = inRuns(indices[head], counts[head], (counts[head] / chiplets).max(1));
    // The longest loops go first, so that the short ones fill the gaps at the end.
    for (unsigned dim : blocks)
      if (order == "head_first" && (lengthening >> dim % 64 & 1))
        indices[dim] = counts[dim] - 1 - indices[dim];
  }

  SmallVector<Expr> locate(Expr id, Expr total) {
    indices.resize(rank);
    auto dims = llvm::to_vector(llvm::seq(rank));
    // A grid of less than one round is dealt in runs of its own.
    if (order == "chiplet")
      id = inRuns(id, total, (total / chiplets).max(1).min(chunk));
    if (order == "chiplet" && rank > 1)
      locateWindowed(id, dims);
    else if (order == "chiplet" || order == "linear")
      split(id, dims);
    else
      locateByHeads(id, total);
    return indices;
  }

  void inlineBody(ArrayRef<Expr> point) {
    SmallVector<Value> coordinates;
    for (auto [dim, index] : llvm::enumerate(point)) {
      Value step = grid.getSteps()[dim];
      Location loc = withName(b.getLoc(), nameOf(dim) + (constantOf(step) == 1 ? "" : "0"));
      coordinates.push_back(
          block::CoordinateOp::create(b, loc, b.getI64Type(), index.to(b.getI64Type()),
                                      grid.getLower()[dim], grid.getUpper()[dim], step));
    }
    IRRewriter rewriter(b);
    rewriter.inlineBlockBefore(grid.getBody(), b.getInsertionBlock(), b.getInsertionPoint(),
                               coordinates);
    grid.erase();
  }

  Kernel kernel;
  tile::GridOp grid;
  ImplicitLocOpBuilder b;
  unsigned rank, head = 0;
  int64_t chiplets, window = 1, chunk = 1;
  Type number;
  StringRef order;
  /// As bits: the indices that share streamed data, and those that a loop's length depends on.
  uint64_t shared = 0, lengthening = 0;
  bool uneven = false;
  SmallVector<Expr> counts, indices;
  DenseI64ArrayAttr shares;
};
} // namespace

LogicalResult mapGrid(Kernel kernel) {
  simplify(kernel.op);
  GridMapper(kernel).run();
  return success();
}

} // namespace hkc
