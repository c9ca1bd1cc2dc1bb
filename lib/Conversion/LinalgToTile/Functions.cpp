// The `convert-linalg-to-tile` pass: reads a function's signature, and takes its ops in order.

#include "Conversion.h"
#include "hkc/Conversion/LinalgToTile.h"
#include "hkc/Dialect/Tile/Contents.h"

#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using hkc::tile::Role;

namespace hkc {
#define GEN_PASS_DEF_CONVERTLINALGTOTILEPASS
#include "hkc/Conversion/LinalgToTile.h.inc"

void registerLinalgInputDialects(DialectRegistry &registry) {
  registry
      .insert<arith::ArithDialect, cf::ControlFlowDialect, func::FuncDialect, linalg::LinalgDialect,
              math::MathDialect, memref::MemRefDialect, tensor::TensorDialect>();
}
} // namespace hkc

namespace hkc::from_linalg {
namespace {

bool isShaped(Type type) { return isa<ShapedType>(type); }

class FunctionConverter {
public:
  /// Builds the function's kernels and program into `module`, the entry first.
  FunctionConverter(func::FuncOp function, ModuleOp module)
      : function(function), program(module, function, function.getName()), b(program.b) {}

  LogicalResult convert() {
    if (failed(decompose()) || failed(checkTypes()))
      return failure();
    declareParameters();
    for (Operation &op : function.front().without_terminator()) {
      b.setLoc(op.getLoc());
      if (failed(read(&op)) || program.hasFailed)
        return failure();
    }
    b.setLoc(function.front().back().getLoc());
    for (auto [result, tensor] : llvm::zip(function.front().back().getOperands(), results))
      deliver(result, tensor);
    for (Value argument : function.getArguments())
      if (isa<MemRefType>(argument.getType()))
        program.materialize(program.arrayOf(argument));
    if (program.hasFailed)
      return failure();
    program.finish();
    return success();
  }

private:
  LogicalResult decompose() {
    if (!function.getBody().hasOneBlock())
      return program.refuse(function) << "it has more than one block";
    IRRewriter rewriter(function.getContext());
    for (auto op : llvm::make_early_inc_range(function.getOps<linalg::SoftmaxOp>())) {
      if (!op.hasPureTensorSemantics())
        return program.refuse(op) << "'linalg.softmax' must work on tensors";
      rewriter.replaceOp(op, op.decomposeOperation(rewriter).value_or(SmallVector<Value>()));
    }
    return success();
  }

  LogicalResult checkTypes() {
    auto check = [&](Operation *op, TypeRange types) {
      for (Type type : types)
        if (!convertScalarType(type) && !convertElementType(type))
          program.refuse(op) << "the tile dialect has no type for " << type;
    };
    check(function, function.getArgumentTypes());
    function.walk([&](Operation *op) {
      check(op, op->getResultTypes());
      bool isNested = op != function && op->getParentOp() != function;
      if (isNested && (op->getNumRegions() != 0 || llvm::any_of(op->getResultTypes(), isShaped) ||
                       !(isMemoryEffectFree(op) ||
                         (isa<cf::AssertOp>(op) && isa<linalg::LinalgOp>(op->getParentOp())))))
        program.refuse(op) << "'" << op->getName() << "' is not arithmetic on scalars";
    });
    return failure(program.hasFailed);
  }

  Type tensorType(Type type) {
    auto shaped = dyn_cast<ShapedType>(type);
    return b.getType<tile::TensorType>(shaped ? convertElementType(type) : convertScalarType(type),
                                       shaped ? shaped.getRank() : 0);
  }

  void declareParameters() {
    SmallVector<Value> declared;
    for (BlockArgument argument : function.getArguments()) {
      StringRef given = tile::nameOf(argument.getLoc());
      Type type = argument.getType();
      declared.push_back(program.addParameter(
          given.empty() ? "arg" + std::to_string(argument.getArgNumber()) : given.str(),
          isShaped(type) ? Role::In : Role::Scalar,
          isShaped(type) ? tensorType(type) : convertScalarType(type)));
    }
    for (auto [number, type] : llvm::enumerate(function.getResultTypes()))
      results.push_back(
          program.addParameter("result" + std::to_string(number), Role::Out, tensorType(type)));
    for (auto [argument, parameter] : llvm::zip(function.getArguments(), declared)) {
      auto type = dyn_cast<ShapedType>(argument.getType());
      if (!type) {
        program.scalars[argument] = parameter;
        continue;
      }
      Array &array = program.arrayOf(argument) = {{}, convertElementType(type), parameter};
      for (auto [dim, size] : llvm::enumerate(type.getShape()))
        array.shape.push_back(
            ShapedType::isStatic(size)
                ? b.integer(size)
                : program.addParameter((tile::nameOf(parameter.getLoc()) + "_" + Twine(dim)).str(),
                                       Role::Size, b.getI64Type()));
      tile::ShapeOp::create(b, parameter, array.shape);
    }
  }

  /// A temp that only kernels use becomes the result. Else a copy is made, in the temp's shape, so
  /// that it can be an epilogue.
  void deliver(Value result, Value tensor) {
    Array source = isShaped(result.getType())
                       ? program.arrayOf(result)
                       : Array{{}, tile::elementOf(tensor.getType()), {}, result};
    tile::ShapeOp::create(b, tensor, source.shape);
    Value base = source.fill ? Value() : source.storage;
    while (auto reshaped = base ? base.getDefiningOp<tile::ReshapeOp>() : nullptr)
      base = reshaped.getTensor();
    auto temp = base ? base.getDefiningOp<tile::TempOp>() : nullptr;
    if (temp && base == source.storage && !temp->hasAttr(tile::kContents) &&
        llvm::all_of(temp->getUsers(), llvm::IsaPred<tile::CallOp>)) {
      temp.replaceAllUsesWith(tensor);
      for (Array &array : llvm::make_second_range(program.arrays))
        array.storage = array.storage == base ? tensor : array.storage;
      return;
    }
    if (temp && base != source.storage) {
      source = {Values(temp.getSizes()), source.element, temp};
      tensor = tile::ReshapeOp::create(b, temp.getType(), tensor, source.shape);
    }
    Array target{source.shape, source.element, tensor};
    generate(program, target, [&](KernelBuilder &k, ValueRange at) { return k.load(source, at); });
  }

  LogicalResult read(Operation *op) {
    if (auto structured = dyn_cast<linalg::LinalgOp>(op))
      return readNest(structured);
    if (auto assertion = dyn_cast<cf::AssertOp>(op))
      return readAssertion(assertion);
    if (isa<memref::AllocOp, memref::AllocaOp>(op)) {
      auto type = cast<MemRefType>(op->getResult(0).getType());
      ValueRange sizes = op->getOperands().take_front(type.getNumDynamicDims());
      program.arrayOf(op->getResult(0)) = {
          program.sizesOf(getMixedValues(type.getShape(), sizes, b)), convertElementType(type)};
      return success();
    }
    if (op->getNumResults() > 0 && isa<RankedTensorType>(op->getResult(0).getType()))
      return convertTensorOp(program, op);
    // Scalars are computed where they are used.
    if (isa<memref::DeallocOp>(op) || (isMemoryEffectFree(op) && op->getNumRegions() == 0 &&
                                       llvm::none_of(op->getResultTypes(), isShaped)))
      return success();
    return program.refuse(op) << "'" << op->getName()
                              << "' is not a structured linalg op or an allocation";
  }

  LogicalResult readAssertion(cf::AssertOp op) {
    if (Value condition = program.onHost(op.getArg())) {
      tile::RequireOp::create(b, condition, op.getMsg());
      return success();
    }
    KernelBuilder k(program, op.getLoc());
    k.openGrid(ValueRange());
    k.check(op);
    k.call();
    return success();
  }

  LogicalResult readNest(linalg::LinalgOp op) {
    if ((!op.hasPureBufferSemantics() && !op.hasPureTensorSemantics()) || op.getNumDpsInits() == 0)
      return program.refuse(op) << "an op must have outputs, and work on tensors or on memrefs";
    if (auto fill = dyn_cast<linalg::FillOp>(*op);
        fill && fill.value().getType() == getElementTypeOrSelf(fill.output())) {
      Array filled = program.arrayOf(fill.output());
      filled.fill = fill.value();
      filled.storage = op->getNumResults() ? Value() : filled.storage;
      program.arrayOf(op->getNumResults() ? op->getResult(0) : fill.output()) = filled;
      return success();
    }
    Nest nest = {op,
                 op->getOperands(),
                 op.getIndexingMapsArray(),
                 unsigned(op.getNumDpsInputs()),
                 op.getBlock(),
                 {},
                 DenseMap<Value, unsigned>()};
    for (utils::IteratorType type : op.getIteratorTypesArray())
      nest.isReduction.push_back(type == utils::IteratorType::reduction);
    for (auto index : nest.body->getOps<linalg::IndexOp>())
      nest.indices[index] = index.getDim();
    for (unsigned output = nest.inputs; !op->getNumResults() && output < nest.operands.size();
         ++output)
      for (unsigned other = 0; other < output; ++other)
        if (nest.operands[other] == nest.operands[output] &&
            (other >= nest.inputs || nest.reduces() || nest.maps[other] != nest.maps[output]))
          return program.refuse(op) << "it writes a memref that it also uses at other indices";
    return convertNest(program, nest);
  }

  func::FuncOp function;
  Program program;
  tile::Builder &b;
  Values results;
};

bool worksOnArrays(func::FuncOp function) {
  auto isOne = [](Operation *op) {
    return isa_and_present<linalg::LinalgDialect>(op->getDialect()) ||
           llvm::any_of(op->getOperandTypes(), llvm::IsaPred<RankedTensorType>);
  };
  return function
      .walk([&](Operation *op) {
        return isOne(op) ? WalkResult::interrupt() : WalkResult::advance();
      })
      .wasInterrupted();
}

struct ConvertLinalgToTilePass : impl::ConvertLinalgToTilePassBase<ConvertLinalgToTilePass> {
  void runOnOperation() override {
    ModuleOp module = getOperation();
    for (auto function : llvm::make_early_inc_range(module.getOps<func::FuncOp>())) {
      if (!worksOnArrays(function))
        continue;
      auto refuse = [&] {
        return emitRemark(function.getLoc()) << "'" << function.getName() << "' is not converted: ";
      };
      if (!function.symbolKnownUseEmpty(module)) {
        refuse() << "other code calls it";
        continue;
      }
      OwningOpRef<func::FuncOp> copy = function.clone();
      OwningOpRef<ModuleOp> built = ModuleOp::create(function.getLoc());
      if (failed(FunctionConverter(*copy, *built).convert()))
        continue;
      auto clash = llvm::find_if(*built->getBody(), [&](Operation &op) {
        Operation *other = module.lookupSymbol(SymbolTable::getSymbolName(&op));
        return other && other != function;
      });
      if (clash != built->end()) {
        refuse() << "the name " << SymbolTable::getSymbolName(&*clash) << " is taken";
        continue;
      }
      module.getBody()->getOperations().splice(function->getIterator(),
                                               built->getBody()->getOperations());
      function.erase();
    }
  }
};

} // namespace
} // namespace hkc::from_linalg
