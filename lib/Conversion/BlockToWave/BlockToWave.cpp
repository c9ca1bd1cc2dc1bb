// The kernel's arguments and its control flow.

#include "Distributor.h"
#include "hkc/Analysis/Ordering.h"

#include "hkc/Analysis/Forms.h"
#include "hkc/Conversion/Passes.h"

using namespace mlir;

namespace hkc {

Distributor::Distributor(Kernel kernel)
    : kernel(kernel), target(kernel.target()), b(withName(kernel->getLoc(), {}), kernel.op),
      index(kernel), u32Type(b.getIntegerType(32, false)), i32Type(b.getI32Type()),
      u64Type(b.getIntegerType(64, false)), i64Type(b.getI64Type()), boolType(b.getI1Type()) {}

Value Distributor::addArgument(Type type, const Twine &name, StringRef kind, Value parameter,
                               ArrayRef<NamedAttribute> more) {
  NamedAttrList description(more);
  description.append("kind", b.getStringAttr(kind));
  if (parameter)
    description.append("parameter", kernel.parameter(parameter).getName());
  Attribute described = description.getDictionary(b.getContext());
  Block &body = result.getRegion().front();
  if (const auto *known = llvm::find(arguments, described); known != arguments.end())
    return body.getArgument(known - arguments.begin());
  arguments.push_back(described);
  return body.addArgument(type, withName(b.getLoc(), name));
}

void Distributor::addParameters() {
  for (Value parameter : kernel.body().getArguments()) {
    StringRef name = kernel.parameter(parameter).getName();
    auto tensor = dyn_cast<tile::TensorType>(parameter.getType());
    if (!tensor) {
      scalars[parameter] = addArgument(parameter.getType(), name, "value", parameter);
      continue;
    }
    // Other threads see a written tensor change, which `restrict` would deny.
    bool isOwn = !mayChange(parameter) && !tile::isMarked(parameter, tile::kSymmetric);
    std::string pointer = llvm::formatv(Kernel::isWritten(parameter) ? "{0} *"
                                        : isOwn                      ? "const {0} *__restrict__"
                                                                     : "const {0} *",
                                        block::spell(storageOf(tensor)));
    scalars[parameter] =
        addArgument(b.getType<wave::NativeType>(pointer), name, "pointer", parameter);
    for (unsigned dim = 0; dim < tensor.getRank(); ++dim)
      if (int(dim) != Kernel::facts(parameter).unitDim)
        strides[{parameter, dim}] =
            addArgument(i64Type, name + "_stride" + Twine(dim), "stride", parameter,
                        NamedAttribute("dim", b.getI64IntegerAttr(dim)));
  }
}

SmallVector<Value> Distributor::declareAll(ValueRange values) {
  return llvm::map_to_vector(values, [&](Value value) { return declareFor(value); });
}

void Distributor::bindAll(ValueRange values, ValueRange variables) {
  for (auto [value, variable] : llvm::zip(values, variables))
    bind(value, variable);
}

/// Assigns all at once: no value may see another's variable change.
void Distributor::assignAll(ValueRange variables, ValueRange values) {
  SmallVector<Value> held;
  for (auto [variable, value] : llvm::zip(variables, values)) {
    Value fragment = fragments.lookup(value);
    if (isa<tile::TileType>(value.getType()) && fragment != variable &&
        (fragment ? llvm::is_contained(variables, fragment) : variables.size() > 1)) {
      Value copy = declare(value.getType(), "next_" + tile::nameOf(variable.getLoc()));
      assign(copy, value.getType(), value);
      fragment = copy;
    }
    held.push_back(fragment);
  }
  for (auto [variable, value, fragment] : llvm::zip(variables, values, held)) {
    if (fragment == variable)
      continue;
    if (!fragment) {
      assign(variable, value.getType(), value);
      continue;
    }
    // Whole vectors move as they are, and so stay in the registers that they were loaded to.
    auto count = cast<wave::VariableType>(variable.getType()).getCount();
    repeat({}, digitsOf("all", count), "i", [&, to = variable, from = fragment](Point &point) {
      Value at = point.registers.back().value;
      set(get(from, at), to, at);
    });
  }
}

/// Whether the registers of `value` are free once `user` has started.
static bool diesIn(Value value, Operation *user) {
  return isa<tile::TileType>(value.getType()) && value.hasOneUse() &&
         value.getParentBlock() == user->getBlock();
}

void Distributor::lower(scf::ForOp op) {
  SmallVector<Value> variables;
  for (auto [start, argument] : llvm::zip(op.getInitArgs(), op.getRegionIterArgs())) {
    Value variable = diesIn(start, op) ? fragments.lookup(start) : Value();
    if (!variable)
      assignAll(variable = declareFor(argument), start);
    if (StringRef name = tile::nameOf(argument.getLoc()); !name.empty())
      variable.setLoc(withName(variable.getLoc(), name));
    variables.push_back(variable);
  }
  Interval lower = index.range(op.getLowerBound()), upper = index.range(op.getUpperBound()),
           step = index.range(op.getStep());
  bool small = lower.fitsInt32() && step.fitsInt32() &&
               Interval{upper.low, upper.high - 1 + step.high}.fitsInt32() && upper.fitsInt32();
  auto bound = [&](Value value) { return narrow(scalar(value), small ? i32Type : i64Type); };
  Expr first = bound(op.getLowerBound()), last = bound(op.getUpperBound()),
       stride = bound(op.getStep());
  if (step.low < 1)
    last = (stride >= 1).select(last, first);
  // What is in accumulators on both sides of a loop stays there throughout.
  auto pinSums = [&] {
    if (auto pinned = op->getAttrOfType<DenseI64ArrayAttr>(block::kPinned))
      for (int64_t position : pinned.asArrayRef())
        call("pin_accumulators", {}, variables[position]);
  };
  pinSums();
  auto loop = scf::ForOp::create(b, Value(first), Value(last), Value(stride));
  if (op->hasAttr(block::kUnrolled))
    loop->setAttr(block::kUnrolled, b.getUnitAttr());
  if (upper.high - 1 + step.high > INT64_MAX)
    loop->setAttr(wave::kMayOverflow, b.getUnitAttr());
  {
    OpBuilder::InsertionGuard guard(b);
    b.setInsertionPointToStart(loop.getBody());
    loop.getInductionVar().setLoc(op.getInductionVar().getLoc());
    scalars[op.getInductionVar()] = expr(loop.getInductionVar()).to(i64Type);
    bindAll(op.getRegionIterArgs(), variables);
    lowerBlock(*op.getBody());
    assignAll(variables, op.getYieldedValues());
  }
  pinSums();
  bindAll(op.getResults(), variables);
}

void Distributor::lower(scf::IfOp op) {
  SmallVector<Value> variables = declareAll(op.getResults());
  auto branch = scf::IfOp::create(b, Value(scalar(op.getCondition())), !op.getElseRegion().empty());
  for (auto [from, to] : llvm::zip(op->getRegions(), branch->getRegions())) {
    if (from.empty())
      continue;
    OpBuilder::InsertionGuard guard(b);
    b.setInsertionPointToStart(&to.front());
    lowerBlock(from.front());
    for (auto [variable, value] : llvm::zip(variables, from.front().getTerminator()->getOperands()))
      assignAll(variable, value);
  }
  bindAll(op.getResults(), variables);
}

void Distributor::lower(scf::WhileOp op) {
  SmallVector<Value> carried = declareAll(op.getBeforeArguments()),
                     tested = declareAll(op.getAfterArguments());
  assignAll(carried, op.getInits());
  auto loop = scf::WhileOp::create(b, TypeRange(), ValueRange());
  {
    OpBuilder::InsertionGuard guard(b);
    b.createBlock(&loop.getBefore());
    bindAll(op.getBeforeArguments(), carried);
    lowerBlock(*op.getBeforeBody());
    assignAll(tested, op.getConditionOp().getArgs());
    scf::ConditionOp::create(b, scalar(op.getConditionOp().getCondition()), ValueRange());
    b.createBlock(&loop.getAfter());
    bindAll(op.getAfterArguments(), tested);
    lowerBlock(*op.getAfterBody());
    assignAll(carried, op.getYieldOp().getOperands());
    scf::YieldOp::create(b);
  }
  bindAll(op.getResults(), tested);
}

int64_t Distributor::numberOf(Value buffer) {
  return bufferNumbers.try_emplace(block::allocOf(buffer), bufferNumbers.size()).first->second;
}

void Distributor::lowerOp(Operation *op) {
  auto inShared = [&](auto placed, int64_t bytes, const Twine &name) {
    // An instruction's constant offset reaches only so far, so far buffers start from a register.
    auto offset = int64_t(placed.getOffset().value_or(0));
    int64_t window = offset / target.sharedReach * target.sharedReach;
    if (offset + bytes > window + target.sharedReach)
      window = offset;
    OpBuilder::InsertionGuard guard(b);
    b.setInsertionPointAfterValue(wave);
    Expr base = call("shared_base<" + Twine(window) + ">", u32Type, {}, true);
    Value start = (base.named("shared") + (offset - window)).named(name);
    scalars[placed] = start;
  };
  TypeSwitch<Operation *>(op)
      .Case<tile::MapOp, tile::ExternOp, tile::BroadcastOp>([&](auto) { lowerElementwise(op); })
      .Case<scf::ForOp, scf::IfOp, scf::WhileOp, block::LoadOp, block::StoreOp, block::AtomicOp,
            block::CopyOp, block::ConvertOp, block::ReduceOp, block::DotOp, block::FinishOp,
            block::ClusterOp, block::WriteOp, block::ReadOp, block::GatherOp, block::CopyBoxOp,
            tile::OnOp, tile::FenceOp, block::MeetOp, block::RoleOp, block::AcquireOp,
            block::ReleaseOp>([&](auto typed) { lower(typed); })
      .Case([&](block::WorkgroupOp workgroup) {
        scalars[workgroup.getId()] =
            call("workgroup_id", u32Type, {}, true).named("id").to(i64Type);
        scalars[workgroup.getCount()] =
            expr(addArgument(u32Type, "workgroups", "workgroups", {})).to(i64Type);
      })
      .Case([&](block::BoundOp bound) {
        scalars[bound] = addArgument(i64Type, tile::nameOf(op->getLoc()), "bound", {},
                                     NamedAttribute("dim", bound.getPlaceAttr()));
      })
      .Case([&](block::CoordinateOp point) {
        // It lies in its range, so wrapping arithmetic of that width gives it.
        bool small = index.range(point).fitsInt32();
        auto part = [&](Value value) { return narrow(scalar(value), small ? u32Type : u64Type); };
        Expr sum = part(point.getLower()) + part(point.getIndex()) * part(point.getStep());
        Value coordinate =
            sum.to(small ? i32Type : i64Type).named(tile::nameOf(op->getLoc())).to(i64Type);
        scalars[point] = coordinate;
      })
      .Case([&](block::AllocOp alloc) {
        inShared(alloc, block::slotBytes(alloc) * int64_t(alloc.getSlots()),
                 tile::nameOf(op->getLoc()) + "_shared");
      })
      .Case([&](block::RingOp ring) { inShared(ring, 0, "ring"); })
      .Case([&](block::WaitOp wait) {
        wave::AwaitOp::create(b, numberOf(wait.getBuffer()), wait.getPending());
        // After the last of adjacent waits, for a matrix unit that reads the buffer by itself.
        if (target.boxCopies && !isa_and_present<block::WaitOp>(op->getNextNode()))
          call("publish_to_engines", {}, {});
      })
      .Case([&](block::BarrierOp barrier) {
        call(barrier.getGlobal() ? "global_barrier" : "barrier", {}, {});
      })
      .Case([&](block::StaggerOp stagger) {
        Expr late = wave >= kernel.waves() / 2, early = wave < kernel.waves() / 2;
        onlyIf(stagger.getEnd() ? early : late, [&] { call("barrier", {}, {}); });
      });
}

void Distributor::lowerBlock(Block &block) {
  // The work beside dots is scheduled with them, and so stays in one piece.
  bool mayCut = block.getOps<block::DotOp>().empty();
  SmallVector<Value> recent;
  for (Operation &op : block) {
    blockLength = mayCut && op.getNumRegions() == 0 ? blockLength + instructionsFor(&op) : 0;
    b.setLoc(withName(op.getLoc(), {}));
    if (&op == guess.end) {
      // Without pins, LLVM would move the usual work behind the branch.
      if (guess.isLate)
        pinResultsBefore(&op);
      checkGuess();
    }
    if (op.hasAttr("passesTurn"))
      call("pass_turn", {}, Value(wave));
    if (op.hasAttr("waitsTurn"))
      call("wait_for_turn", {}, Value(wave));
    lowerOp(&op);
    settleDots(&op);
    llvm::append_range(recent, op.getResults());
    if (blockLength < longestBlock || guess.end ||
        llvm::any_of(
            op.getResults(),
            [&](Value value) { return block::layoutOf(value) && !fragments.contains(value); }))
      continue;
    // Without pins, LLVM would sink the arithmetic into the block that uses it.
    for (Value value : std::exchange(recent, {}))
      if (fragments.contains(value) && value.getDefiningOp<tile::MapOp>() &&
          isUsedAfter(value, &op))
        call("pin", {}, fragments.lookup(value));
    call("end_block", {}, {});
    blockLength = 0;
  }
}

/// Moves out of unrolled loops what does not change in them, so that their bodies read simply.
static void hoistInvariants(wave::KernelOp kernel) {
  kernel.walk([](wave::UnrollOp loop) {
    for (Operation &op : llvm::make_early_inc_range(*loop.getBody()))
      if (op.getNumRegions() == 0 && isMemoryEffectFree(&op) && !isa<wave::PlaceOp>(op) &&
          llvm::none_of(op.getOperands(),
                        [&](Value v) { return v.getParentBlock() == loop.getBody(); }))
        op.moveBefore(loop);
  });
}

wave::KernelOp Distributor::run() {
  result = wave::KernelOp::create(
      b, kernel->getSymName(), target.name, int64_t(kernel.waves()) * target.waveSize,
      kernel.sharedBytes(), b.getArrayAttr({}), b.getDictionaryAttr({}));
  result->setAttr(wave::kComputingWaves, b.getI64IntegerAttr(kernel.waves()));
  if (int64_t occupancy = kernel.schedule().getOccupancy())
    result->setAttr(wave::kOccupancy, b.getI64IntegerAttr(occupancy));
  for (NamedAttribute attribute : kernel.op->getDialectAttrs())
    if (isa_and_present<HkcDialect>(attribute.getNameDialect()))
      result->setAttr(attribute.getName(), attribute.getValue());
  Block *body = b.createBlock(&result.getRegion());
  // A GEMM's prologue and epilogue gain from being scheduled whole.
  constexpr int64_t usualBlock = 1000, blockBesideDots = 8000;
  longestBlock = usualBlock;
  kernel->walk([&](block::DotOp) { longestBlock = blockBesideDots; });
  addParameters();
  lane = call("lane_id", u32Type, {}, true).named("lane");
  // Not pure: it crosses lanes, so it must stay where they are all active.
  wave = call("wave_id", u32Type, {}).named("wave");
  lowerBlock(kernel.body());
  simplify(result);
  hoistInvariants(result);
  simplify(result);

  SmallVector<Attribute> used;
  for (auto [argument, description] : llvm::zip(body->getArguments(), arguments))
    if (!argument.use_empty())
      used.push_back(description);
  body->eraseArguments([](BlockArgument argument) { return argument.use_empty(); });
  result.setArgumentsAttr(b.getArrayAttr(used));
  result.setHelpersAttr(helpers.getDictionary(b.getContext()));
  return result;
}

#define GEN_PASS_DEF_CONVERTBLOCKTOWAVEPASS
#include "hkc/Conversion/Passes.h.inc"

namespace {
struct ConvertBlockToWavePass : impl::ConvertBlockToWavePassBase<ConvertBlockToWavePass> {
  void runOnOperation() override {
    for (auto kernel : llvm::make_early_inc_range(getOperation().getOps<tile::KernelOp>())) {
      if (failed(verifyForm(kernel, Form::Synchronised, getArgument())))
        return signalPassFailure();
      Distributor(kernel).run();
      kernel.erase();
    }
  }
};
} // namespace

} // namespace hkc
