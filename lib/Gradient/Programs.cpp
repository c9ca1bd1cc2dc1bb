// Reverses a program call by call. A kernel is a program of one call.
//
// The gradient of a tensor that one call writes and at most one reads goes straight from the one to
// the other. Any other has one wide tensor, to which calls add, and from which their stores take.

#include "hkc/Gradient/Gradient.h"

#include "Copies.h"
#include "Normalise.h"
#include "Stages.h"
#include "hkc/Dialect/Tile/Ranks.h"
#include "hkc/Frontend/Print.h"
#include "hkc/Loops/Scratch.h"

#include "mlir/IR/Verifier.h"

using namespace mlir;
using hkc::tile::Role;

namespace hkc::gradient {
namespace {

bool isTensor(Value value) { return isa<tile::TensorType>(value.getType()); }

/// A parameter or a temp of the program.
struct Tensor {
  struct Use {
    tile::CallOp call;
    unsigned number = 0;
    Role role = Role::In;
  };
  std::string name;
  /// Nothing for a temp.
  std::optional<Role> role;
  Values shape;
  SmallVector<Use> uses;
  bool isWanted = false, isActive = false, isShared = false;
  /// In the backward program: its last values, the gradients that come in and go out, and the wide
  /// one.
  Value kept, seed, result, wide;
};

class Reverser {
public:
  Reverser(ModuleOp module, tile::ProgramOp program)
      : module(module), program(program), copies(module),
        b(program.getLoc(), program.getContext()) {}

  LogicalResult run(ArrayRef<std::string> wanted) {
    if (failed(findTensors(wanted)) || failed(normaliseKernels()))
      return failure();
    findActive();
    startBackward();
    if (failed(reverse(*program.getBody())))
      return failure();
    for (auto &[value, tensor] : tensors)
      if (tensor.result && tensor.isShared)
        copies.call(b, tensor.wide, tensor.result, inBackward(tensor.shape));
      else if (tensor.result && !finished.contains(tensor.result))
        copies.call(b, {}, tensor.result, inBackward(tensor.shape));
    finish();
    return provideScratch(module);
  }

private:
  Tensor &tensorOf(Value view) { return tensors[tile::baseOf(view)]; }

  LogicalResult findTensors(ArrayRef<std::string> wanted) {
    for (auto [parameter, argument] :
         llvm::zip(tile::parametersOf(program), program.getBody()->getArguments())) {
      if (!isTensor(argument))
        continue;
      Tensor &tensor = tensors[argument] = {parameter.getName().str(), parameter.getRole(),
                                            Values(Kernel::shape(argument).getSizes())};
      tensor.isWanted = tensor.isActive =
          isFloat(argument) && tensor.role != Role::Out &&
          (wanted.empty() || llvm::is_contained(wanted, tensor.name));
    }
    for (const std::string &name : wanted)
      if (llvm::none_of(tensors,
                        [&](auto &own) { return own.second.name == name && own.second.isWanted; }))
        return emitError(program.getLoc())
               << "'" << name << "' is no float tensor that '" << program.getSymName() << "' reads";
    return failure(program
                       .walk([&](Operation *op) -> WalkResult {
                         if (auto temp = dyn_cast<tile::TempOp>(op))
                           tensors[temp] = {temp.getName().str(), {}, Values(temp.getSizes())};
                         auto call = dyn_cast<tile::CallOp>(op);
                         for (auto [number, input] :
                              llvm::enumerate(call ? call.getInputs() : ValueRange()))
                           if (isTensor(input))
                             tensorOf(input).uses.push_back(
                                 {call, unsigned(number),
                                  tile::parametersOf(module.lookupSymbol(call.getCallee()))[number]
                                      .getRole()});
                         if (call || op == program || op->hasTrait<OpTrait::IsTerminator>() ||
                             isa<tile::TempOp, tile::ShapeOp, tile::RequireOp, scf::ForOp>(op) ||
                             tile::isHostArithmetic(op) || tile::isView(op))
                           return success();
                         return emitError(op->getLoc())
                                << "a program's conditions and jumps have no derivative";
                       })
                       .wasInterrupted());
  }

  LogicalResult normaliseKernels() {
    return failure(program
                       .walk([&](tile::CallOp call) -> WalkResult {
                         auto kernel = module.lookupSymbol<tile::KernelOp>(call.getCallee());
                         names[call] = kernel->hasAttr("tile.name")
                                           ? kernel->getAttrOfType<StringAttr>("tile.name")
                                           : kernel.getSymNameAttr();
                         addKernel(module, formulas[call] = kernel.clone(), "formula");
                         // A call that takes no part may have any form.
                         ScopedDiagnosticHandler silence(module.getContext(), [](Diagnostic &) {});
                         if (failed(normalise(formulas[call])))
                           std::exchange(formulas[call], nullptr).erase();
                         return success();
                       })
                       .wasInterrupted());
  }

  bool readsActive(tile::CallOp call) {
    return llvm::any_of(tensors, [&](auto &own) {
      return own.second.isActive && llvm::any_of(own.second.uses, [&](const Tensor::Use &use) {
               return use.call == call && use.role != Role::Out;
             });
    });
  }

  void findActive() {
    for (bool grew = true; std::exchange(grew, false);)
      for (auto &[value, tensor] : tensors)
        if (!tensor.isActive && isFloat(value) &&
            llvm::any_of(tensor.uses, [&](const Tensor::Use &use) {
              return use.role != Role::In && readsActive(use.call);
            }))
          grew = tensor.isActive = true;
    for (auto &[value, tensor] : tensors)
      tensor.isShared = tensor.isActive && !isDirect(value, tensor);
  }

  bool isDirect(Value value, const Tensor &tensor) {
    size_t reads = 0, writes = 0;
    for (Tensor::Use use : tensor.uses) {
      tile::KernelOp formula = formulas[use.call];
      if (!formula || use.call->getParentOp() != program ||
          use.call.getInputs()[use.number] != value)
        return false;
      Writes how = writesOf(formula, formula.getBody()->getArgument(use.number));
      if (how == Writes::Freely ||
          (use.role == Role::Inout && (how != Writes::Whole || tensor.uses.size() > 1)))
        return false;
      ++(use.role == Role::In ? reads : writes);
    }
    if (tensor.role)
      return reads + writes == (tensor.role == Role::In ? reads : writes) && reads + writes == 1 &&
             (tensor.role != Role::Inout || tensor.uses[0].role == Role::Inout);
    return reads == 1 && writes == 1 && tensor.uses[0].role == Role::Out;
  }

  /// A value of the program, built again at `at`. `leaves` has the counters and the parameters.
  static Value rebuilt(OpBuilder &at, Value value, const IRMapping &leaves) {
    IRMapping copies = leaves;
    return recompute(at, value, copies);
  }
  Values inBackward(ValueRange values) {
    return llvm::map_to_vector<4>(values,
                                  [&](Value value) { return rebuilt(b, value, toBackward); });
  }

  /// The same view of another tensor.
  Value viewOf(Value view, Value tensor) {
    IRMapping leaves = toBackward;
    leaves.map(tile::baseOf(view), tensor);
    return rebuilt(b, view, leaves);
  }

  Value addTensor(tile::ProgramOp to, const Twine &name, Role role, Type element,
                  ValueRange shape) {
    Value tensor =
        addParameter(to, name, role, b.getType<tile::TensorType>(element, unsigned(shape.size())));
    IRMapping leaves;
    for (BlockArgument own : program.getBody()->getArguments().take_front(count))
      leaves.map(own, to.getBody()->getArgument(own.getArgNumber()));
    tile::Builder top(b.getLoc(), OpBuilder::atBlockBegin(to.getBody()));
    tile::ShapeOp::create(top, tensor, llvm::map_to_vector(shape, [&](Value own) {
                            return rebuilt(top, own, leaves);
                          }));
    return tensor;
  }

  Value addTemp(const Twine &wanted, Type element, ValueRange shape) {
    std::string name = wanted.str();
    OpBuilder::InsertionGuard guard(b);
    if (b.getInsertionBlock() != backward.getBody())
      b.setInsertionPoint(
          backward.getBody()->findAncestorOpInBlock(*b.getInsertionBlock()->getParentOp()));
    return tile::TempOp::create(b, b.getType<tile::TensorType>(element, unsigned(shape.size())),
                                name, inBackward(shape));
  }

  void startBackward() {
    count = program.getBody()->getNumArguments();
    b.setInsertionPointAfter(program);
    backward = tile::ProgramOp::create(b, "", b.getArrayAttr({}), b.getArrayAttr({}));
    b.createBlock(&backward.getRegion());
    for (auto [parameter, argument] :
         llvm::zip(tile::parametersOf(program), program.getBody()->getArguments()))
      toBackward.map(argument,
                     backward.getBody()->addArgument(argument.getType(), argument.getLoc()));
    backward.setParametersAttr(b.getArrayAttr(
        llvm::map_to_vector(tile::parametersOf(program), [&](tile::ParameterAttr own) -> Attribute {
          return own.getRole() == Role::Out || own.getRole() == Role::Inout
                     ? b.getAttr<tile::ParameterAttr>(own.getName(), Role::In, TypedAttr())
                     : own;
        })));
    for (Operation &op : *program.getBody())
      if (isa<tile::ShapeOp, tile::RequireOp>(op)) {
        IRMapping inputs;
        inputs.map(op.getOperands(), inBackward(op.getOperands()));
        b.clone(op, inputs);
      }
    for (auto &[value, tensor] : tensors)
      if (tensor.role && tensor.role != Role::In && isFloat(value))
        tensor.seed = addTensor(backward, "d_" + tensor.name + (tensor.isWanted ? "_after" : ""),
                                Role::In, elementOf(value), tensor.shape);
    for (auto &[value, tensor] : tensors) {
      tensor.kept = tensor.role ? toBackward.lookup(value) : Value();
      if (tensor.isWanted)
        tensor.result =
            addTensor(backward, "d_" + tensor.name, Role::Out, elementOf(value), tensor.shape);
      if (tensor.isShared) {
        tensor.wide = addTemp("Sum_" + tensor.name, gradientType(elementOf(value)), tensor.shape);
        copies.call(b, tensor.seed, tensor.wide, inBackward(tensor.shape));
      } else if (tensor.isActive && !tensor.role) {
        tensor.seed = addTemp("d_" + tensor.name, elementOf(value), tensor.shape);
      }
    }
  }

  LogicalResult reverse(Block &block) {
    for (Operation *op : llvm::to_vector(llvm::make_pointer_range(llvm::reverse(block)))) {
      b.setLoc(withName(op->getLoc(), {}));
      if (auto call = dyn_cast<tile::CallOp>(op); call && failed(reverseCall(call)))
        return failure();
      auto loop = dyn_cast<scf::ForOp>(op);
      if (!loop)
        continue;
      tile::Builder at(loop);
      Expr lower(at, loop.getLowerBound());
      Value trips =
          (Expr(at, loop.getUpperBound()) - lower).max(0).cdiv(Expr(at, loop.getStep()).max(0));
      at.setInsertionPointToStart(loop.getBody());
      loops.push_back({trips, (Expr(at, loop.getInductionVar()) - lower) / loop.getStep()});
      Values range = inBackward({loop.getLowerBound(), trips, loop.getStep()});
      auto back = scf::ForOp::create(b, b.integer(0), range[1], b.integer(1));
      OpBuilder::InsertionGuard guard(b);
      b.setInsertionPoint(back.getBody()->getTerminator());
      toBackward.map(loop.getInductionVar(),
                     Value((Expr(b, range[1]) - 1 - back.getInductionVar()) * range[2] + range[0]));
      if (failed(reverse(*loop.getBody())))
        return failure();
      loops.pop_back();
    }
    return success();
  }

  static bool isInvariant(Value value) {
    return value.getDefiningOp() ? llvm::all_of(value.getDefiningOp()->getOperands(), isInvariant)
                                 : !scf::getForInductionVarOwner(value);
  }

  /// A tensor that the forward program fills for the backward one, and this iteration's part of it
  /// in each. Null if its shape varies between iterations.
  std::pair<Value, Value> addSaved(tile::CallOp call, StringRef name, Type element,
                                   ValueRange shape) {
    Values whole = llvm::map_to_vector<4>(loops, std::mem_fn(&Loop::trips));
    llvm::append_range(whole, shape);
    if (!llvm::all_of(whole, isInvariant))
      return {};
    std::string unique = name.str();
    while (llvm::any_of(std::array{program, backward}, [&](tile::ProgramOp own) {
      return llvm::any_of(tile::parametersOf(own),
                          [&](auto other) { return other.getName() == unique; });
    }))
      unique += '_';
    Value written = addTensor(program, unique, Role::Out, element, whole),
          read = addTensor(backward, unique, Role::In, element, whole);
    if (loops.empty())
      return {written, read};
    tile::Builder at(call);
    Values ones(whole.size(), at.integer(1)), starts(whole.size(), at.integer(0)), counts = whole;
    SmallVector<bool> kept(whole.size(), true);
    for (auto [dim, loop] : llvm::enumerate(loops))
      std::tie(starts[dim], counts[dim], kept[dim]) = std::tuple(loop.step, ones[dim], false);
    Value part =
        tile::ViewOp::create(at, at.getType<tile::TensorType>(element, unsigned(shape.size())),
                             written, starts, counts, ones, kept);
    return {part, viewOf(part, read)};
  }

  /// Whether what a call finds in a tensor, or with `after` leaves there, is still there at the
  /// end.
  bool lasts(const Tensor &tensor, tile::CallOp call, bool after) const {
    auto own = llvm::find_if(tensor.uses, [&](const Tensor::Use &use) { return use.call == call; });
    return llvm::all_of(llvm::enumerate(tensor.uses), [&](auto use) {
      Operation *other = use.value().call;
      bool isEarlier =
          ptrdiff_t(use.index()) < own - tensor.uses.begin() || (after && other == call);
      return use.value().role == Role::In ||
             (isEarlier && (other->getParentOp() == program || call->getParentOp() == program));
    });
  }

  LogicalResult reverseCall(tile::CallOp call) {
    SmallVector<Port> ports(call.getInputs().size());
    SmallVector<Role> roles =
        llvm::map_to_vector(tile::parametersOf(module.lookupSymbol(call.getCallee())),
                            [](auto own) { return own.getRole(); });
    for (auto [port, input, role] : llvm::zip(ports, call.getInputs(), roles))
      if (isTensor(input)) {
        Tensor &tensor = tensorOf(input);
        bool hasPast = tensor.isWanted || tensor.isShared || (tensor.isActive && !tensor.role);
        port = {hasPast && role != Role::Out, tensor.isActive && role != Role::In, tensor.isShared,
                role == Role::Out && lasts(tensor, call, true)};
      }
    Values inputs(call.getInputs());
    if (readsActive(call)) {
      // A copy that fails to be normalised says why.
      if (!formulas[call]) {
        addKernel(module,
                  formulas[call] = module.lookupSymbol<tile::KernelOp>(call.getCallee()).clone(),
                  "formula");
        return normalise(formulas[call]);
      }
      FailureOr<Stages> stages = differentiate(formulas[call], names[call], ports);
      if (failed(stages) || failed(callStages(call, *stages, ports)))
        return failure();
    }
    // What a call overwrote takes no gradient from what came later.
    for (auto [port, input, role] : llvm::zip(ports, inputs, roles))
      if (port.isShared && role == Role::Out &&
          (tensorOf(input).uses.front().call != call || !loops.empty() || tensorOf(input).isWanted))
        copies.call(b, {}, viewOf(input, tensorOf(input).wide),
                    inBackward(shapeOf(call,
                                       module.lookupSymbol<tile::KernelOp>(
                                           callees.lookup_or(call, call.getCallee())),
                                       inputs, unsigned(&input - inputs.begin()))));
    return success();
  }

  /// The shape of a kernel's parameter, in terms of the program.
  static Values shapeOf(tile::CallOp call, Kernel kernel, ValueRange inputs, unsigned number) {
    IRMapping leaves;
    leaves.map(kernel.body().getArguments(), inputs);
    OpBuilder at(call);
    return llvm::map_to_vector<4>(Kernel::shape(kernel.body().getArgument(number)).getSizes(),
                                  [&](Value size) { return recompute(at, size, leaves); });
  }

  /// What the backward program has for an argument of the call; null if nothing can be.
  Value keep(tile::CallOp call, Value input, ValueRange shape, bool after) {
    Tensor &tensor = tensorOf(input);
    if (!lasts(tensor, call, after)) {
      auto [written, read] = addSaved(call, "Saved_" + tensor.name, elementOf(input), shape);
      tile::Builder at(call);
      if (written)
        copies.call(at, input, written, shape);
      return read;
    }
    if (!tensor.kept) {
      SmallVector<Loop> around = std::exchange(loops, {});
      auto [written, read] = addSaved(call, "Saved_" + tensor.name, elementOf(input), tensor.shape);
      loops = around;
      tensor.kept = read;
      promoted.emplace_back(tile::baseOf(input), written);
    }
    return viewOf(input, tensor.kept);
  }

  LogicalResult callStages(tile::CallOp call, const Stages &stages, ArrayRef<Port> ports) {
    Values inputs(call.getInputs()), forward = inputs, given(inputs.size() + stages.extras.size());
    forward.resize(given.size());
    SmallVector<std::function<void()>> afterwards;
    auto provide = [&](unsigned number) -> Value {
      if (number < inputs.size() && !isTensor(inputs[number]))
        return inBackward(inputs[number])[0];
      Value own = stages.joint.body().getArgument(number);
      Values shape = shapeOf(call, stages.joint, inputs, number);
      StringRef name = stages.joint.parameter(own).getName();
      if (number < inputs.size())
        return keep(call, inputs[number], shape, ports[number].lasts);
      Extra extra = stages.extras[number - inputs.size()];
      if (extra.kind == Extra::Kind::Saved) {
        auto [written, read] = addSaved(call, name, elementOf(own), shape);
        forward[number] = written;
        return read;
      }
      if (extra.kind == Extra::Kind::Temp)
        return llvm::all_of(shape, isInvariant) ? addTemp(name, elementOf(own), shape) : Value();
      Tensor &tensor = tensorOf(inputs[extra.of]);
      if (tensor.isShared)
        return viewOf(inputs[extra.of], tensor.wide);
      if (extra.kind == Extra::Kind::Seed)
        return tensor.seed;
      Value result = tensor.role ? tensor.result : tensor.seed, sum = result;
      finished.insert(result);
      if (elementOf(own) != elementOf(result)) {
        sum = addTemp("Sum_" + tensor.name, elementOf(own), shape);
        afterwards.push_back([=, this] { copies.call(b, sum, result, inBackward(shape)); });
      }
      if (extra.kind != Extra::Kind::Stored)
        copies.call(b, {}, sum, inBackward(shape));
      return sum;
    };
    for (Stage stage : stages.backward) {
      for (unsigned number : stage.inputs)
        if (!given[number] && !(given[number] = provide(number)))
          return emitError(call.getLoc()) << "the gradient must keep tensors of this call, whose "
                                             "shapes vary between iterations";
      tile::CallOp::create(
          b, stage.kernel.getSymName(),
          llvm::map_to_vector(stage.inputs, [&](unsigned own) { return given[own]; }));
    }
    for (const auto &action : afterwards)
      action();
    for (auto [port, input] : llvm::zip(ports, inputs))
      if (port.isWanted && !port.isShared && !tensorOf(input).role &&
          finished.insert(tensorOf(input).seed).second)
        copies.call(b, {}, tensorOf(input).seed, inBackward(tensorOf(input).shape));
    if (std::optional<Stage> saving = stages.forward) {
      for (unsigned number : saving->inputs)
        if (!forward[number])
          provide(number);
      callees[call] = call.getCallee();
      call.setCallee(saving->kernel.getSymName());
      call.getInputsMutable().assign(
          llvm::map_to_vector(saving->inputs, [&](unsigned own) { return forward[own]; }));
    }
    return success();
  }

  void finish() {
    for (auto [temp, parameter] : promoted) {
      temp.replaceAllUsesWith(parameter);
      temp.getDefiningOp()->erase();
    }
    // A tensor stays if a size needs its shape.
    for (unsigned number = count; number-- > 0;) {
      BlockArgument own = backward.getBody()->getArgument(number);
      if (!isTensor(own) || !own.hasOneUse())
        continue;
      OwningOpRef<tile::ProgramOp> trial = backward.clone();
      auto isOwn = [&](BlockArgument other) { return other.getArgNumber() == number; };
      dropParameters(*trial, isOwn);
      if (undeterminedSizes(*trial, /*countsOutputs=*/false).empty())
        dropParameters(backward, isOwn);
    }
    std::string name = program.getSymName().str();
    for (auto [entry, suffix] : {std::pair(program, "_forward"), {backward, "_backward"}}) {
      if (Operation *other = module.lookupSymbol(name + suffix))
        (void)SymbolTable(module).renameToUnique(other, {});
      entry.setSymName(name + suffix);
      entry->moveBefore(&module.getBody()->front());
    }
    if (program.getBody()->getNumArguments() == count)
      program.erase();
    else
      program->moveBefore(backward);
    for (bool externs : {false, true})
      for (Operation &op : llvm::make_early_inc_range(*module.getBody()))
        if ((externs ? isa<tile::ExternFnOp>(op) : isa<tile::KernelOp>(op)) && !isUsed(&op))
          op.erase();
  }

  bool isUsed(Operation *symbol) {
    bool found = false;
    module.walk([&](Operation *op) {
      TypeSwitch<Operation *>(op).Case<tile::CallOp, tile::ExternOp>(
          [&](auto call) { found |= call.getCallee() == SymbolTable::getSymbolName(symbol); });
    });
    return found;
  }

  /// A loop around the call that is being reversed: its trips, and which of them this is.
  struct Loop {
    Value trips, step;
  };

  ModuleOp module;
  /// It becomes the forward program.
  tile::ProgramOp program, backward;
  unsigned count = 0;
  Copies copies;
  tile::Builder b;
  llvm::MapVector<Value, Tensor> tensors;
  DenseMap<Operation *, tile::KernelOp> formulas;
  DenseMap<Operation *, StringRef> names, callees;
  IRMapping toBackward;
  SmallVector<Loop> loops;
  /// The gradients that have been written.
  DenseSet<Value> finished;
  /// Temps that are saved whole, and the parameters that take their place.
  SmallVector<std::pair<Value, Value>> promoted;
};

} // namespace
} // namespace hkc::gradient

FailureOr<OwningOpRef<ModuleOp>> hkc::deriveGradient(ModuleOp original,
                                                     ArrayRef<std::string> wanted) {
  if (Operation *op = findOtherRanks(original))
    return emitError(op->getLoc()) << "ranks, roles and flags have no derivative";
  OwningOpRef<ModuleOp> module = original.clone();
  Operation *entry = module->lookupSymbol(cast<StringAttr>(module.get()->removeAttr("tile.entry")));
  auto kernel = dyn_cast<tile::KernelOp>(entry);
  tile::ProgramOp program = kernel ? loops::wrapInProgram(kernel) : cast<tile::ProgramOp>(entry);
  program.setScheduleAttr(ArrayAttr::get(program.getContext(), {}));
  if (failed(gradient::Reverser(*module, program).run(wanted)) || failed(verify(*module)))
    return failure();
  return module;
}
