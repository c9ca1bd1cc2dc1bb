// Decides which workgroup takes which point of the grid.
//
// Hardware deals workgroups to chiplets in rotation. Every order here is a chain of bijections on
// the workgroup's number, so it can change what is cached but never what is computed.

#include "Balance.h"
#include "IdlePoints.h"

#include "hkc/Analysis/Dots.h"
#include "hkc/Analysis/Grid.h"
#include "hkc/Analysis/Index.h"
#include "hkc/Analysis/Ordering.h"
#include "hkc/Analysis/Splitting.h"
#include "hkc/Transforms/Expr.h"
#include "hkc/Transforms/KernelPass.h"

using namespace mlir;

namespace hkc {

#define GEN_PASS_DEF_MAPGRIDPASS
#include "hkc/Transforms/Passes.h.inc"

namespace {
class GridMapper {
public:
  explicit GridMapper(Kernel kernel)
      : kernel(kernel), grid(gridOf(kernel)), b(withName(grid.getLoc(), {}), grid),
        rank(grid.getNames().size()), chiplets(kernel.isTask() ? 1 : kernel.target().chiplets),
        number(b.getIntegerType(kernel.narrow() ? 32 : 64, false)) {}

  LogicalResult run() {
    std::optional<RaggedLoop> ragged;
    if (order == GridOrder::Ragged && !(ragged = RaggedLoop::of(kernel)))
      return emitError(kernel.blame("grid", "", "order"),
                       "'ragged' needs a grid that ends in a loop of independent steps, whose "
                       "bounds are loaded from a tensor; 'order = linear' fits");
    if (llvm::is_contained(shares, 0))
      return grid.emitError("the schedule must give a share to each of these roles");
    Presence presence = presenceOf(kernel);
    bool meets = kernel.op->hasAttr(tile::kMeets);
    bool acquires = meets && readsPeersAtOnce(kernel),
         releases = meets && leavesWritesUnreleased(kernel);
    takeBoundsFromLaunch();
    SmallVector<int64_t> unordered = findRolesWithoutOrder();
    Value role = takeOutRoles();
    traffic = GridTraffic(grid);
    recordOrder();
    bool persistent = plan.getPersistent().getValue() || ragged, peers = false;
    grid.walk([&](tile::OnOp) { peers = true; });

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
      role = divideAmongRoles(role, id, stride);
    if (meets)
      block::MeetOp::create(b, /*closes=*/false, acquires);
    // A launch cannot be made large enough for every grid.
    bool loops = presence.workgroups || (!kernel.isTask() && (persistent || !kernel.narrow()));
    kernel.op->setAttr(kLaunch, b.getAttr<LaunchAttr>(
                                    loops, loops && persistent ? perUnit(presence) : 0,
                                    presence.workgroups, presence.points, presence.roles, peers));
    if (ragged) {
      dealSteps(*ragged, Expr(b, id), Expr(b, stride));
      return success();
    }
    scf::ForOp loop;
    if (loops) {
      Expr end = (kernel.narrow() ? total.min(1 << 30) : total).to(b.getI64Type());
      loop = scf::ForOp::create(b, id, Value(end), stride);
      if (meets)
        block::MeetOp::create(b, /*closes=*/true, releases);
      loop->setAttr(block::kParallel, b.getUnitAttr());
      id = loop.getInductionVar();
      id.setLoc(withName(b.getLoc(), "point"));
      b.setInsertionPointToStart(loop.getBody());
    }
    Expr own = Expr(b, id).to(number);
    if (persistent && !kernel.isTask() && !presence.workgroups && traffic.uneven &&
        order == GridOrder::HeadFirst)
      turns = {own, total, Expr(b, workgroup.getId()).to(number),
               Expr(b, workgroup.getCount()).to(number)};
    if (unordered.empty())
      locate(own, total);
    else
      locateByRole(own, total, Expr(b, role), unordered);
    auto coordinates =
        llvm::map_to_vector(llvm::seq(rank), [&](unsigned d) { return coordinateOf(d); });
    inlineBody(coordinates);
    if (loop && rank > 0)
      for (int64_t number : llvm::seq(std::ssize(shares)))
        if (order == GridOrder::Linear || llvm::is_contained(unordered, number))
          skipIdlePoints(loop, coordinates.front(), role, number);
    return success();
  }

private:
  StringRef nameOf(unsigned dim) { return cast<StringAttr>(grid.getNames()[dim]); }

  /// Without dots, it takes several workgroups to keep a compute unit's loads in flight.
  int64_t perUnit(Presence presence) const {
    constexpr int unitThreads = 2048;
    bool isAlone =
        presence.workgroups || (order != GridOrder::Ragged && !planDots(kernel).plans.empty());
    return isAlone ? 1 : unitThreads / (kernel.waves() * kernel.target().waveSize);
  }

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

  /// An order lets dots share their operands, and a role that waits may count on meeting another at
  /// the same point. Any other role has no use for it.
  SmallVector<int64_t> findRolesWithoutOrder() {
    if (order == GridOrder::Linear)
      return {};
    return llvm::filter_to_vector(llvm::seq(std::ssize(shares)), [&](int64_t role) {
      auto usesOrder = [&](Operation *op) {
        auto atomic = dyn_cast<tile::AtomicOp>(op);
        bool mayWait = atomic && (atomic.getKind() == tile::AtomicKind::Wait || !op->use_empty());
        return (mayWait || isa<tile::DotOp, scf::WhileOp>(op)) && mayRunInRole(op, grid, role)
                   ? WalkResult::interrupt()
                   : WalkResult::advance();
      };
      return !grid.walk(usesOrder).wasInterrupted();
    });
  }

  /// For a role that takes the points as they are written: ends its loop with the last that may
  /// have work.
  void skipIdlePoints(scf::ForOp loop, Value first, Value role, int64_t which) {
    b.setInsertionPoint(loop);
    Expr bound = boundOfWork(b, kernel, loop, first, role, which);
    if (!bound)
      return;
    auto range = first.getDefiningOp<block::CoordinateOp>();
    Expr points = (bound.max(range.getLower()).min(range.getUpper()) - range.getLower())
                      .max(0)
                      .cdiv(Expr(b, range.getStep()).max(0))
                      .to(number);
    for (Expr count : llvm::drop_begin(counts))
      points = points * count;
    Expr end(b, loop.getUpperBound());
    loop.setUpperBound(Expr(b, role).equals(which).select(end.min(points.to(b.getI64Type())), end));
  }

  /// Takes the role out of the grid's indices. Returns what stands for it until it is known.
  Value takeOutRoles() {
    if (shares.empty())
      return {};
    if (auto names = grid->getAttrOfType<ArrayAttr>(tile::kRoleNames))
      for (auto [name, share] : llvm::zip(names.getAsValueRange<StringAttr>(), shares))
        kernel.record("share", "", name, share);
    Value role = block::WorkgroupOp::create(b, b.getI64Type(), b.getI64Type()).getId();
    grid.getBody()->getArgument(0).replaceAllUsesWith(role);
    grid.getBody()->eraseArgument(0);
    grid->removeAttr(tile::kRoles);
    SmallVector<Value> bounds;
    for (ValueRange list : {grid.getLower(), grid.getUpper(), grid.getSteps()})
      llvm::append_range(bounds, list.drop_front());
    grid->setOperands(bounds);
    grid.setNamesAttr(b.getArrayAttr(grid.getNames().getValue().drop_front()));
    --rank;
    return role;
  }

  /// Gives each role a run of workgroups, at least one long. `id` and `count` become the
  /// workgroup's number within its role, and the number that the role has. Returns the role.
  Value divideAmongRoles(Value placeholder, Value &id, Value &count) {
    Expr own(b, id), all(b, count), start(b, b.getI64Type(), 0);
    Expr role = start, first = start, last = all;
    int64_t total = llvm::sum_of(shares), before = 0;
    for (int64_t next = 1; next < std::ssize(shares); ++next) {
      before += shares[next - 1];
      start = (all * before / total).min(all - (std::ssize(shares) - next)).max(start + 1);
      Expr isPast = own >= start;
      role = role + isPast.to(b.getI64Type());
      first = isPast.select(start, first);
      last = isPast.select(last, last.min(start));
    }
    id = (own - first).max(0).min(own).named("id_in_role");
    count = (last - first).max(1).min(all).named("role_size");
    placeholder.replaceAllUsesWith(role.named("role"));
    placeholder.getDefiningOp()->erase();
    return role;
  }

  void recordOrder() {
    SmallVector<NamedAttribute> options;
    if (rank == 0)
      order = GridOrder::Linear;
    if (order == GridOrder::Chiplet) {
      options = {{"window", b.getI64IntegerAttr(plan.getWindow())},
                 {"chunk", b.getI64IntegerAttr(plan.getChunk())}};
    } else if (order != GridOrder::Linear && order != GridOrder::Ragged) {
      head = llvm::find(grid.getNames(), plan.getHeads()) - grid.getNames().begin();
      options = {{plan.getHeads(), b.getUnitAttr()}};
    }
    kernel.record("grid", "", "order", stringifyEnum(order), options);
    kernel.record("grid", "", "persistent", int64_t(plan.getPersistent().getValue()));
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
    Expr tall = rows.min(plan.getWindow()), band = (tall * columns).named("band");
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
      bool isBlock = dim > head || (traffic.streamed && !(traffic.streamed >> dim % 64 & 1));
      (isBlock ? blocks : slow).push_back(dim);
      perHead = isBlock ? perHead * counts[dim] : perHead;
    }
    bool headFirst = order == GridOrder::HeadFirst || order == GridOrder::NaiveHeadFirst;
    // Pairs would scatter a head over the chiplets. And where lengths follow several indices, as
    // with packed sequences, a head's points do not grow steadily shorter.
    if (turns && chiplets == 1 && kernel.narrow() && llvm::popcount(traffic.lengthening) <= 1)
      id = inPairs(b, *turns, perHead);
    else if (turns)
      id = backAndForth(*turns);
    if (order == GridOrder::HeadFirst)
      id = inRuns(id, total, (total / (perHead * chiplets) * perHead).max(1));
    slow.insert(slow.end(), blocks.begin(), blocks.end());
    slow.insert(headFirst ? slow.end() - blocks.size() : slow.end(), head);
    split(id, slow);
    if (order == GridOrder::SwizzledBlockFirst)
      indices[head] = inRuns(indices[head], counts[head], (counts[head] / chiplets).max(1));
    // The longest loops go first, so that the short ones fill the gaps at the end.
    for (unsigned dim : blocks)
      if (order == GridOrder::HeadFirst && (traffic.lengthening >> dim % 64 & 1))
        indices[dim] = counts[dim] - 1 - indices[dim];
  }

  void locate(Expr id, Expr total) {
    indices.resize(rank);
    auto dims = llvm::to_vector(llvm::seq(rank));
    // A grid of less than one round is dealt in runs of its own.
    if (order == GridOrder::Chiplet)
      id = inRuns(id, total, (total / chiplets).max(1).min(plan.getChunk()));
    if (order == GridOrder::Chiplet && rank > 1)
      locateWindowed(id, dims);
    else if (order == GridOrder::Chiplet || order == GridOrder::Linear)
      split(id, dims);
    else
      locateByHeads(id, total);
  }

  /// These roles take the points as they are written.
  void locateByRole(Expr id, Expr total, Expr role, ArrayRef<int64_t> roles) {
    Expr isPlain = role.equals(roles.front());
    for (int64_t other : roles.drop_front())
      isPlain = isPlain | role.equals(other);
    auto branch = scf::IfOp::create(b, SmallVector<Type>(rank, number), isPlain, true);
    indices.resize(rank);
    for (Block *side : {branch.thenBlock(), branch.elseBlock()}) {
      OpBuilder::InsertionGuard guard(b);
      b.setInsertionPointToEnd(side);
      if (side == branch.thenBlock())
        split(id, llvm::to_vector(llvm::seq(rank)));
      else
        locate(id, total);
      scf::YieldOp::create(b, SmallVector<Value>(indices.begin(), indices.end()));
    }
    for (auto [index, result] : llvm::zip(indices, branch.getResults()))
      index = Expr(b, result);
  }

  Value coordinateOf(unsigned dim) {
    Value step = grid.getSteps()[dim];
    Location loc = withName(b.getLoc(), nameOf(dim) + (constantOf(step) == 1 ? "" : "0"));
    return block::CoordinateOp::create(b, loc, b.getI64Type(), indices[dim].to(b.getI64Type()),
                                       grid.getLower()[dim], grid.getUpper()[dim], step);
  }

  void inlineBody(ValueRange coordinates) {
    IRRewriter rewriter(b);
    rewriter.inlineBlockBefore(grid.getBody(), b.getInsertionBlock(), b.getInsertionPoint(),
                               coordinates);
    grid.erase();
  }

  /// Deals the steps of each group's loop, at all of its points, to the workgroups in turn. Those
  /// that run at once are then the same group's, and share its operands.
  void dealSteps(const RaggedLoop &ragged, Expr id, Expr workgroups) {
    // Every workgroup looks at every group. With more than this many, each takes whole ones.
    constexpr int64_t mostSharedGroups = 1024;
    Type wide = b.getI64Type();
    auto dims = llvm::to_vector(llvm::seq(rank));
    ArrayRef<unsigned> ofGroup = ArrayRef(dims).take_front(ragged.groupRank),
                       others = ArrayRef(dims).drop_front(ragged.groupRank);
    auto productOf = [&](ArrayRef<unsigned> some) {
      Expr product(b, number, 1);
      for (unsigned dim : some)
        product = product * counts[dim];
      return product.to(wide);
    };
    Expr groups = productOf(ofGroup).named("groups"), columns = productOf(others).named("columns");
    Expr team = (groups < mostSharedGroups).select(workgroups, 1).named("team");
    auto walk = scf::ForOp::create(b, Value(id / team), Value(groups),
                                   Value((workgroups / team).max(1)), Value(id % team));
    walk.getInductionVar().setLoc(withName(b.getLoc(), "group"));
    b.setInsertionPointToStart(walk.getBody());
    indices.resize(rank);
    split(Expr(b, walk.getInductionVar()).to(number), ofGroup);
    SmallVector<Value> coordinates =
        llvm::map_to_vector(ofGroup, [&](unsigned d) { return coordinateOf(d); });
    for (Operation &op : llvm::make_early_inc_range(*grid.getBody()))
      if (ragged.bounds.contains(&op))
        op.moveBefore(b.getInsertionBlock(), b.getInsertionPoint());

    scf::ForOp loop = ragged.loop;
    Expr steps = (Expr(b, loop.getUpperBound()) - loop.getLowerBound()).max(0).cdiv(loop.getStep());
    Expr items = (steps.named("steps") * columns).named("items"),
         first(b, walk.getRegionIterArg(0));
    auto each = scf::ForOp::create(b, Value(first), Value(items), Value(team));
    scf::YieldOp::create(b, Value((first - items) % team));
    for (scf::ForOp parallel : {walk, each})
      parallel->setAttr(block::kParallel, b.getUnitAttr());
    each.getInductionVar().setLoc(withName(b.getLoc(), "item"));
    b.setInsertionPointToStart(each.getBody());
    Expr item = Expr(b, each.getInductionVar()).max(0), divisor = steps.max(1);
    split((item / divisor).to(number), others);
    for (unsigned dim : others)
      coordinates.push_back(coordinateOf(dim));
    Value step =
        block::CoordinateOp::create(b, loop.getInductionVar().getLoc(), wide, item % divisor,
                                    loop.getLowerBound(), loop.getUpperBound(), loop.getStep());
    inlineBody(coordinates);
    loop.getBody()->getTerminator()->erase();
    IRRewriter(b).inlineBlockBefore(loop.getBody(), loop, step);
    loop.erase();
  }

  Kernel kernel;
  tile::GridOp grid;
  ImplicitLocOpBuilder b;
  unsigned rank, head = 0;
  int64_t chiplets;
  Type number;
  GridAttr plan = kernel.schedule().getGrid();
  GridOrder order = plan.getOrder();
  GridTraffic traffic;
  SmallVector<Expr> counts, indices;
  /// If resident workgroups share points of unequal length.
  std::optional<Turns> turns;
  ArrayRef<int64_t> shares = sharesOf(grid, plan);
};
} // namespace

namespace {
struct MapGridPass : KernelPass<impl::MapGridPassBase<MapGridPass>, Form::Bound> {
  LogicalResult runOn(Kernel kernel) override { return GridMapper(kernel).run(); }
};
} // namespace

} // namespace hkc
