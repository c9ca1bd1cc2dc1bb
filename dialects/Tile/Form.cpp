// Checks the form of whole kernels and programs, which the interpreter and the back end rely on.

#include "hkc/Dialect/Tile/Contents.h"
#include "hkc/Dialect/Tile/Numbers.h"
#include "hkc/Dialect/Tile/Ranks.h"
#include "hkc/Dialect/Tile/Tile.h"

#include "llvm/ADT/StringExtras.h"

using namespace mlir;

namespace hkc::tile {

bool isHostArithmetic(Operation *op) {
  return isa<ConstantOp, SizeOp, MapOp>(op) && !isa<TileType>(op->getResult(0).getType());
}

bool isView(Operation *op) { return isa_and_present<ViewOp, ReshapeOp, PermuteOp>(op); }

bool isFill(Operation *kernel) {
  auto name = kernel ? kernel->getAttrOfType<StringAttr>("tile.name") : nullptr;
  return name && name == fillName;
}

namespace {

bool isIdentifier(StringRef name) {
  return !name.empty() && !llvm::isDigit(name[0]) &&
         llvm::all_of(name, [](char c) { return llvm::isAlnum(c) || c == '_'; });
}

bool isProgramStatement(Operation *op) {
  return isa<TempOp, CallOp, ReadOp, BreakOp, ContinueOp>(op) || isView(op) ||
         (isa<scf::ForOp, scf::IfOp>(op) && op->getNumResults() == 0);
}

LogicalResult checkRead(ReadOp read) {
  Operation *next = read;
  while (next && (isHostArithmetic(next) || isView(next) || isa<ReadOp>(next)))
    next = next->getNextNode();
  SetVector<Operation *> users(llvm::from_range, read->getUsers());
  for (size_t i = 0; i < users.size(); ++i) {
    if (!isa<MapOp>(users[i]) && !(users[i] == next && isa<scf::IfOp>(next)))
      return read.emitError("what is read can decide only the scf.if that follows it");
    users.insert_range(users[i]->getUsers());
  }
  return success();
}

class FormChecker {
public:
  explicit FormChecker(Operation *entry) : entry(entry), parameters(parametersOf(entry)) {}

  LogicalResult check() {
    Block &body = entry->getRegion(0).front();
    if (failed(checkNames()) || failed(checkShapes(body)))
      return failure();
    bool isKernel = isa<KernelOp>(entry);
    if (isKernel && (body.empty() || !isa<GridOp>(body.back())))
      return entry->emitError("a kernel must end with a tile.grid");
    for (Operation &op : body) {
      bool allowed = isHostArithmetic(&op) || isa<ShapeOp, RequireOp, WhenOp>(op) ||
                     (isKernel ? &op == &body.back() : isProgramStatement(&op));
      if (!allowed)
        return op.emitError() << "'" << op.getName() << "' cannot be evaluated by the host";
      if (failed(checkOp(&op)))
        return failure();
    }
    return success();
  }

private:
  LogicalResult checkNames() {
    SmallVector<StringRef> names = {SymbolTable::getSymbolName(entry).getValue()};
    for (ParameterAttr parameter : parameters)
      names.push_back(parameter.getName());
    if (auto kernel = dyn_cast<KernelOp>(entry)) {
      for (auto axis : kernel.getAxes().getAsRange<AxisAttr>()) {
        if (axis.getSize() > maxAxisSize)
          return entry->emitError("axis ") << axis.getId() << " is longer than " << maxAxisSize;
        names.push_back(axis.getId());
        declared.insert(axis.getId());
      }
    }
    for (StringRef name : names)
      if (!isIdentifier(name))
        return entry->emitError("'") << name << "' is not an identifier";
    return success();
  }

  LogicalResult checkShapes(Block &body) {
    for (auto [parameter, argument] : llvm::zip(parameters, body.getArguments()))
      if (isa<TensorType>(argument.getType()) &&
          llvm::count_if(argument.getUsers(), llvm::IsaPred<ShapeOp>) != 1)
        return entry->emitError("tensor ") << parameter.getName() << " needs one tile.shape";
    return success();
  }

  bool isReadOnly(Value tensor) {
    if (Operation *temp = baseOf(tensor).getDefiningOp())
      return temp->hasAttr(kContents);
    auto argument = dyn_cast<BlockArgument>(baseOf(tensor));
    return argument && !isMarked(argument, kFlags) &&
           parameters[argument.getArgNumber()].getRole() == Role::In;
  }

  LogicalResult checkType(Operation *op, Type type) {
    if (auto tile = dyn_cast<TileType>(type)) {
      if (tile.getLayout())
        return op->emitError("a tile has no layout at this level");
      for (StringAttr axis : tile.getAxes())
        if (!llvm::is_contained(open, axis))
          return op->emitError("axis ") << axis << " is used where no tile.axis has opened it";
      return success();
    }
    if (!hasFormat(isa<TempOp, OnOp>(op) || isView(op) ? elementOf(type) : type))
      return op->emitError() << type << " is not a scalar or a tile of the language";
    return success();
  }

  LogicalResult checkExtern(ExternOp op) {
    auto callee = SymbolTable::lookupNearestSymbolFrom<ExternFnOp>(op, op.getCalleeAttr());
    if (!callee || callee.getSignature().getResult(0) != elementOf(op.getType()) ||
        !llvm::equal(callee.getSignature().getInputs(),
                     llvm::map_range(op.getOperandTypes(), elementOf)))
      return op.emitError("no tile.extern_fn has this name and these types");
    return success();
  }

  LogicalResult checkWrites(Operation *op) {
    SmallVector<Value> written;
    if (auto store = dyn_cast<StoreOp>(op))
      written.push_back(store.getTensor());
    if (auto atomic = dyn_cast<AtomicOp>(op);
        atomic && atomic.getKind() != AtomicKind::Load && atomic.getKind() != AtomicKind::Wait)
      written.push_back(atomic.getTensor());
    if (auto call = dyn_cast<CallOp>(op)) {
      Operation *callee = SymbolTable::lookupNearestSymbolFrom(call, call.getCalleeAttr());
      for (auto [parameter, input] : llvm::zip(parametersOf(callee), call.getInputs()))
        if (parameter.getRole() == Role::Out || parameter.getRole() == Role::Inout)
          written.push_back(input);
    }
    if (llvm::any_of(written, [&](Value tensor) { return isReadOnly(tensor); }))
      return op->emitError("this writes a read-only tensor");
    return success();
  }

  LogicalResult checkRanks(Operation *op) {
    if (auto on = dyn_cast<OnOp>(op);
        on && !(isa<BlockArgument>(on.getTensor()) && isMarked(on, kSymmetric)))
      return op->emitError("only a symmetric parameter has copies on other ranks");
    if (isa<ShapeOp>(op) && isa<KernelOp>(entry) && !entry->hasAttr(kMeets) &&
        (op->hasAttr(kSymmetric) || op->hasAttr(kFlags)))
      return op->emitError("a kernel with this tensor must be marked ") << kMeets;
    auto atomic = dyn_cast<AtomicOp>(op);
    if (atomic && atomic.getTensor().getDefiningOp<OnOp>() && atomic.getScope() != Scope::System)
      return op->emitError("this scope is too narrow for another rank's memory");
    if (isa<LoadOp, StoreOp, AtomicOp>(op) && isMarked(op->getOperand(isa<StoreOp>(op)), kFlags) &&
        !(atomic && (atomic.getKind() == AtomicKind::Add || atomic.getKind() == AtomicKind::Wait)))
      return op->emitError("flags can only be added to and waited for");
    auto grid = dyn_cast<GridOp>(op);
    auto shares = op->getAttrOfType<DenseI64ArrayAttr>(kRoles);
    auto names = op->getAttrOfType<ArrayAttr>(kRoleNames);
    if (grid && op->hasAttr(kRoleNames) &&
        !(names && shares && std::ssize(names) == shares.size() &&
          llvm::all_of(names, llvm::IsaPred<StringAttr>) &&
          SetVector<Attribute>(llvm::from_range, names).size() == names.size() &&
          llvm::count(shares.asArrayRef(), 0) == shares.size()))
      return op->emitError("named roles must have distinct names, and shares of 0");
    if (grid && shares &&
        (shares.empty() || grid.getUpper().empty() || constantInteger(grid.getLower()[0]) != 0 ||
         constantInteger(grid.getUpper()[0]) != shares.size() ||
         constantInteger(grid.getSteps()[0]) != 1 ||
         (!names && *llvm::min_element(shares.asArrayRef()) < 1)))
      return op->emitError("the first index must count the roles, whose shares are positive");
    return success();
  }

  LogicalResult checkOp(Operation *op) {
    if (auto axis = dyn_cast<AxisOp>(op)) {
      StringAttr id = axis.getType().getAxes()[0];
      if (!declared.contains(id) || !seen.insert(id).second)
        return op->emitError("axis ") << id << " must be declared, and opened only once";
      open.push_back(id);
    }
    if (auto size = dyn_cast<SizeOp>(op); size && !declared.contains(size.getAxisAttr()))
      return op->emitError("axis ") << size.getAxisAttr() << " is not declared";
    if (auto shape = dyn_cast<ShapeOp>(op); shape && !isa<BlockArgument>(shape.getTensor()))
      return op->emitError("only a parameter has a tile.shape");
    if (auto call = dyn_cast<ExternOp>(op); call && failed(checkExtern(call)))
      return failure();
    if (auto loop = dyn_cast<scf::ForOp>(op);
        loop && (!loop.getStep().getType().isSignlessInteger(64) || loop.getUnsignedCmp()))
      return op->emitError("a loop counts in signed i64");
    if (auto read = dyn_cast<ReadOp>(op); read && failed(checkRead(read)))
      return failure();
    if (auto temp = dyn_cast<TempOp>(op); temp && failed(verifyContents(temp)))
      return failure();
    if (failed(checkWrites(op)) || failed(checkRanks(op)))
      return failure();
    for (Type type : op->getResultTypes())
      if (failed(checkType(op, type)))
        return failure();
    for (Region &region : op->getRegions())
      for (Block &block : region)
        if (failed(isa<ProgramOp>(entry) ? checkProgramLoop(block) : checkDeviceBlock(block)))
          return failure();
    return success();
  }

  LogicalResult checkProgramLoop(Block &block) {
    for (Operation &op : block.without_terminator()) {
      if (!isHostArithmetic(&op) && !isProgramStatement(&op))
        return op.emitError() << "'" << op.getName() << "' cannot stand in a program's loop";
      if (isa<TempOp>(op) && llvm::any_of(op.getOperands(), [&](Value size) {
            return size.getParentBlock()->getParentOp() != entry;
          }))
        return op.emitError("a temp's sizes must be computed outside every loop");
      if (failed(checkOp(&op)))
        return failure();
    }
    return success();
  }

  LogicalResult checkDeviceBlock(Block &block) {
    size_t outerAxes = open.size();
    for (Type type : block.getArgumentTypes())
      if (failed(checkType(block.getParentOp(), type)))
        return failure();
    for (Operation &op : block) {
      if (!isa<ConstantOp, SizeOp, AxisOp, MapOp, ExternOp, BroadcastOp, LoadOp, StoreOp, AtomicOp,
               FenceOp, OnOp, ReduceOp, DotOp, SparseOp, ReindexOp, ScanOp, YieldOp, TopKOp,
               PrintOp, AssertOp, scf::ForOp, scf::WhileOp, scf::IfOp, scf::YieldOp,
               scf::ConditionOp>(op))
        return op.emitError() << "'" << op.getName() << "' cannot stand inside a grid";
      if (failed(checkOp(&op)))
        return failure();
    }
    open.truncate(outerAxes);
    return success();
  }

  Operation *entry;
  SmallVector<ParameterAttr> parameters;
  DenseSet<StringAttr> declared, seen;
  SmallVector<StringAttr> open;
};

} // namespace

LogicalResult verifyForm(Operation *root) {
  WalkResult result = root->walk<WalkOrder::PreOrder>([](Operation *op) {
    if (!isa<KernelOp, ProgramOp>(op))
      return WalkResult::advance();
    return failed(FormChecker(op).check()) ? WalkResult::interrupt() : WalkResult::skip();
  });
  return failure(result.wasInterrupted());
}

} // namespace hkc::tile
