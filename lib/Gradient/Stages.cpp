// Builds both passes in one kernel, and cuts each stage out of a copy of that.

#include "Stages.h"

#include "Jobs.h"
#include "Normalise.h"
#include "Regrid.h"
#include "Sweep.h"
#include "hkc/Dialect/Tile/Ranks.h"
#include "hkc/Loops/Scratch.h"

using namespace mlir;
using hkc::tile::MapKind;
using hkc::tile::Role;

namespace hkc::gradient {

void addKernel(ModuleOp module, tile::KernelOp kernel, const Twine &name) {
  std::string unique = name.str();
  for (size_t suffix = 2; module.lookupSymbol(unique); ++suffix)
    unique = (name + Twine(suffix)).str();
  kernel.setSymName(unique);
  kernel->removeAttr("tile.name");
  module.push_back(kernel);
}

SmallVector<unsigned> dropParameters(Operation *entry,
                                     function_ref<bool(BlockArgument)> isDropped) {
  Block &body = entry->getRegion(0).front();
  SmallVector<unsigned> kept;
  SmallVector<Attribute> parameters;
  BitVector dropped;
  for (auto [parameter, argument] : llvm::zip(tile::parametersOf(entry), body.getArguments())) {
    dropped.push_back(isDropped(argument));
    if (dropped.back() && !argument.use_empty())
      tile::declarationOf(argument)->erase();
    if (!dropped.back()) {
      kept.push_back(argument.getArgNumber());
      parameters.push_back(parameter);
    }
  }
  body.eraseArguments(dropped);
  entry->setAttr("parameters", ArrayAttr::get(entry->getContext(), parameters));
  return kept;
}

namespace {
class Stager {
public:
  Stager(Kernel joint, StringRef name, ArrayRef<Port> ports)
      : joint(joint), name(name), ports(ports), stages{joint} {}

  FailureOr<Stages> run() {
    Block &body = *gridOf(joint).getBody();
    if (body.empty())
      return stages;
    joint->walk([&](Operation *op) {
      auto load = dyn_cast<tile::LoadOp>(op);
      if (load ? followsWrite(joint, load) : isa<tile::AtomicOp>(op))
        op->setAttr(kUnrepeatable, UnitAttr::get(op->getContext()));
    });
    // The forward pass may gain ops behind its last, so this marks its end.
    tile::Builder b(joint->getLoc(), OpBuilder::atBlockEnd(&body));
    last = tile::FenceOp::create(b, tile::Order::Relaxed, tile::Scope::Workgroup);
    if (failed(Sweep(joint, addFlows()).run()))
      return failure();
    removeUnused();
    plan = planJobs(joint, last);
    for (Value value : plan.saved)
      placeSaved(value);
    for (const Job &job : plan.jobs)
      for (Value cut : job.cuts)
        place(cut, Extra::Kind::Temp);
    if (llvm::any_of(stages.extras, [](Extra extra) { return extra.kind == Extra::Kind::Saved; }))
      stages.forward = finish(cutForward(), name + "_saving");
    SmallVector<Kernel> kernels;
    for (const Job &job : plan.jobs)
      kernels.push_back(cutOut(job));
    storeDirectly();
    for (auto [job, kernel] : llvm::zip(plan.jobs, kernels))
      stages.backward.push_back(finish(kernel, name + "_" + nameOf(job)));
    for (const Stage &stage : stages.backward) {
      if (failed(checkRepeatable(stage.kernel)))
        return failure();
      addCheckpoints(stage.kernel);
    }
    return stages;
  }

private:
  Value addExtra(Extra extra, const Twine &wanted, Type element, ValueRange shape) {
    stages.extras.push_back(extra);
    Value tensor =
        addParameter(joint.op, wanted, extra.kind == Extra::Kind::Sum ? Role::Inout : Role::In,
                     tile::TensorType::get(joint->getContext(), element, unsigned(shape.size())));
    tile::Builder b(gridOf(joint));
    tile::ShapeOp::create(b, tensor, shape);
    return tensor;
  }

  DenseMap<Value, Flow> addFlows() {
    DenseMap<Value, Flow> flows;
    for (auto [number, port] : llvm::enumerate(ports)) {
      if (!port.isWanted && !port.isSeeded)
        continue;
      Value tensor = joint.body().getArgument(number);
      Type own = elementOf(tensor), wide = gradientType(own);
      Writes writes = writesOf(joint, tensor);
      auto add = [&](Extra::Kind kind, Type element) {
        return addExtra({kind, unsigned(number)},
                        (kind == Extra::Kind::Sum ? "Sum_" : "d_") +
                            joint.parameter(tensor).getName().getValue(),
                        element, Values(Kernel::shape(tensor).getSizes()));
      };
      bool isOut = joint.parameter(tensor).getRole() == Role::Out;
      bool isRunning = port.isShared && port.isSeeded && writes != Writes::Never &&
                       writes != Writes::Sums && (!isOut || writes == Writes::Freely);
      Flow &flow = flows[tensor];
      if (isRunning || (port.isWanted && writes != Writes::Sums))
        flow.sum = add(Extra::Kind::Sum, wide);
      if (port.isSeeded && writes != Writes::Never)
        flow.seed = isRunning ? flow.sum : add(Extra::Kind::Seed, port.isShared ? wide : own);
      if (flow.sum && !port.isShared)
        stored[flow.sum] = add(Extra::Kind::StoredInPart, own);
    }
    return flows;
  }

  /// Of the backward pass: what no gradient needs, and the forward effects that it has copied.
  void removeUnused() {
    for (Operation *op = last->getNextNode(); op; op = op->getNextNode())
      op->walk([](Operation *inner) {
        if (inner->hasAttr(kForward) && inner->use_empty())
          inner->erase();
      });
    simplify(joint);
  }

  void place(Value value, Extra::Kind kind) {
    SmallVector<Dim> dims = dimsOf(joint, value).value_or(SmallVector<Dim>());
    StringRef own = tile::nameOf(value.getLoc());
    Values shape = llvm::map_to_vector<4>(dims, std::mem_fn(&Dim::length));
    Home &home = homes[value] = {addExtra(
        {kind}, (kind == Extra::Kind::Saved ? "Saved" : "Temp") + (own.empty() ? "" : "_" + own),
        elementOf(value), shape)};
    tile::Builder b(value.getLoc(), value.getContext());
    b.setInsertionPointAfterValue(value);
    b.setLoc(withName(value.getLoc(), {}));
    for (const Dim &dim : dims) {
      Expr offset = Expr(b, dim.variable) - dim.lower;
      home.indices.push_back(dim.step ? offset / dim.step : offset);
    }
    home.load = loadFrom(b, home.tensor, home.indices);
  }

  /// A sum that is stored anyway, in 16 bits or more, is read back from there.
  void placeSaved(Value value) {
    for (Operation *user : value.getUsers()) {
      auto rounding = dyn_cast<tile::MapOp>(user);
      bool rounds = rounding && rounding.getKind() == MapKind::Convert && isFloat(rounding) &&
                    elementOf(rounding).getIntOrFloatBitWidth() >= 16 &&
                    llvm::all_of(value.getUsers(), [&](Operation *other) {
                      return other == user || (other->getBlock() == last->getBlock() &&
                                               last->isBeforeInBlock(other));
                    });
      for (Operation *next :
           rounds ? llvm::to_vector(user->getUsers()) : SmallVector<Operation *>{user}) {
        auto store = dyn_cast<tile::StoreOp>(next);
        if (!store || store->getBlock() != last->getBlock() || !isFloat(value) ||
            !ports[cast<BlockArgument>(store.getTensor()).getArgNumber()].lasts ||
            writesOf(joint, store.getTensor()) != Writes::Whole ||
            tile::unionOfAxes(store->getOperandTypes()) != tile::axesOf(value.getType()) ||
            !llvm::all_of(store.getIndices(), [&](Value index) {
              return !index.getDefiningOp() || index.getDefiningOp<tile::ConstantOp>() ||
                     index.getDefiningOp()->isBeforeInBlock(value.getDefiningOp());
            }))
          continue;
        tile::Builder b(value.getDefiningOp()->getNextNode());
        homes[value].load =
            b.convert(loadFrom(b, store.getTensor(), store.getIndices()), elementOf(value));
        return;
      }
    }
    place(value, Extra::Kind::Saved);
  }

  void store(Value value, const IRMapping &copies) {
    const Home &home = homes[value];
    tile::Builder b(copies.lookup(home.load).getDefiningOp());
    tile::StoreOp::create(
        b, copies.lookup(value), copies.lookup(home.tensor),
        llvm::map_to_vector(home.indices, [&](Value own) { return copies.lookup(own); }));
  }

  Kernel cutForward() {
    IRMapping copies;
    Kernel kernel = cast<tile::KernelOp>(joint.op->clone(copies));
    for (Value value : plan.saved)
      if (homes[value].tensor)
        store(value, copies);
    Block &body = *gridOf(kernel).getBody();
    for (Operation *end = copies.lookup(last); end;) {
      end = &body.back() == end ? nullptr : end;
      body.back().erase();
    }
    return kernel;
  }

  Kernel cutOut(const Job &job) {
    IRMapping copies;
    Kernel kernel = cast<tile::KernelOp>(joint.op->clone(copies));
    for (auto &[value, home] : homes)
      if (!llvm::is_contained(job.cuts, value))
        copies.lookup(value).replaceAllUsesWith(copies.lookup(home.load));
    for (Operation &op : llvm::reverse(*last->getBlock()))
      if (!llvm::is_contained(job.sums, &op))
        removeEffects(copies.lookup(&op));
    for (Value cut : job.cuts)
      store(cut, copies);
    // An atomic that only a forward effect used is unused by now.
    for (bool isLeft = true; std::exchange(isLeft, false);) {
      tidy(kernel);
      kernel->walk([&](tile::AtomicOp op) {
        if (op->hasAttr(kForward) && op->use_empty()) {
          op.erase();
          isLeft = true;
        }
      });
    }
    if (plan.isSequential)
      return kernel;
    regrid(kernel, job);
    for (Operation *sum : job.sums)
      sums[tensorOf(sum)].push_back({sum, cast<tile::AtomicOp>(copies.lookup(sum))});
    return kernel;
  }

  static void regrid(Kernel kernel, const Job &job) {
    if (job.with) {
      demote(kernel, job.exchanged);
      promote(kernel, job.with);
      return startDotsEarly(kernel, job.exchanged);
    }
    auto effects =
        llvm::filter_to_vector(llvm::make_pointer_range(*gridOf(kernel).getBody()), hasEffects);
    auto isInAll = [&](StringAttr axis) {
      return llvm::all_of(effects, [&](Operation *op) {
        return llvm::is_contained(tile::unionOfAxes(indicesOf(op).getTypes()), axis);
      });
    };
    for (StringAttr axis : job.ownsGrid ? gridAxes(kernel) : AxisList())
      if (!isInAll(axis))
        demote(kernel, axis);
    DenseSet<StringAttr> crossed;
    kernel->walk([&](Operation *op) { crossed.insert_range(axesCrossedBy(op)); });
    for (tile::AxisAttr axis : kernel.axes())
      if ((isWhole(kernel, axis.getId()) ||
           (job.ownsGrid && axis.getSize() > 0 && isLong(kernel, axis.getId()))) &&
          !crossed.contains(axis.getId()) && isInAll(axis.getId()) &&
          hasKnownRange(kernel, axis.getId()))
        promote(kernel, axis.getId());
    if (auto sum = dyn_cast<tile::AtomicOp>(effects.front()); sum && job.ownsGrid)
      sumOverIndices(kernel, sum);
    orderGrid(kernel, Values(indicesOf(effects.front())));
  }

  /// A gradient whose elements each get one term needs no atomic, and no wider type.
  void storeDirectly() {
    for (auto &[tensor, all] : sums) {
      auto kernelOf = [](Operation *op) { return op->getParentOfType<tile::KernelOp>(); };
      bool isApart = stored.contains(tensor);
      for (auto [number, own] : llvm::enumerate(all)) {
        isApart &= isInjective(kernelOf(own.second), own.second);
        for (auto &other : ArrayRef(all).take_front(number))
          isApart &= areDisjoint(own.first, other.first);
      }
      if (!isApart)
        continue;
      unsigned number = cast<BlockArgument>(stored[tensor]).getArgNumber();
      for (auto [original, sum] : all) {
        if (covers(kernelOf(sum), sum))
          stages.extras[number - ports.size()].kind = Extra::Kind::Stored;
        tile::Builder b(sum);
        Value to = kernelOf(sum).getBody()->getArgument(number);
        tile::StoreOp::create(b, b.convert(sum.getValues()[0], elementOf(to)), to,
                              sum.getIndices());
        sum.erase();
      }
    }
  }

  std::string nameOf(const Job &job) const {
    if (job.sums.size() == 1 && tensorOf(job.sums[0]))
      return "d_" +
             joint.parameter(tensorOf(job.sums[0])).getName().getValue().split('_').second.str();
    return job.sums.empty() ? "prepare" : "gradients";
  }

  static LogicalResult checkRepeatable(Kernel kernel) {
    return failure(kernel
                       ->walk([](Operation *op) -> WalkResult {
                         if (!op->hasAttr(kUnrepeatable))
                           return success();
                         return emitError(op->getLoc())
                                << "the gradient needs what this reads, which the kernel changes; "
                                   "that can be saved only outside loops and branches";
                       })
                       .wasInterrupted());
  }

  /// Leaves the kernel only the parameters that it uses, in the roles that it gives them.
  Stage finish(Kernel kernel, const Twine &wanted) {
    for (auto require : llvm::make_early_inc_range(kernel.body().getOps<tile::RequireOp>()))
      require.erase();
    simplify(kernel);
    SmallVector<Attribute> parameters;
    for (auto [parameter, argument] :
         llvm::zip(tile::parametersOf(kernel.op), kernel.body().getArguments())) {
      Role role = parameter.getRole();
      size_t number = argument.getArgNumber();
      if (isa<tile::TensorType>(argument.getType()) &&
          llvm::none_of(argument.getUsers(), hasEffects))
        role = Role::In;
      else if (number >= ports.size())
        role = llvm::is_contained({Extra::Kind::Sum, Extra::Kind::StoredInPart},
                                  stages.extras[number - ports.size()].kind)
                   ? Role::Inout
                   : Role::Out;
      parameters.push_back(
          tile::ParameterAttr::get(kernel->getContext(), parameter.getName(), role, {}));
    }
    kernel->setParametersAttr(ArrayAttr::get(kernel->getContext(), parameters));
    SmallVector<unsigned> tensors = dropParameters(kernel.op, [](BlockArgument own) {
      return isa<tile::TensorType>(own.getType()) && own.hasOneUse();
    });
    tidy(kernel);
    Stage stage{kernel.op};
    for (unsigned number :
         dropParameters(kernel.op, [](BlockArgument own) { return own.use_empty(); }))
      stage.inputs.push_back(tensors[number]);
    addKernel(joint.op->getParentOfType<ModuleOp>(), kernel.op, wanted);
    return stage;
  }

  /// Where a value is kept, and the op beside it that loads it from there.
  struct Home {
    Value tensor;
    Values indices;
    Value load;
  };

  Kernel joint;
  StringRef name;
  ArrayRef<Port> ports;
  Stages stages;
  Operation *last = nullptr;
  Plan plan;
  llvm::MapVector<Value, Home> homes;
  /// By the tensor that is added to: the one to store to instead, and each sum with its copy.
  DenseMap<Value, Value> stored;
  llvm::MapVector<Value, SmallVector<std::pair<Operation *, tile::AtomicOp>>> sums;
};
} // namespace

FailureOr<Stages> differentiate(Kernel formula, StringRef name, ArrayRef<Port> ports) {
  return Stager(formula, name, ports).run();
}

} // namespace hkc::gradient
