// Converts the ops that make, reshape, slice and join tensors. Those that can be are views.

#include "Conversion.h"
#include "hkc/Dialect/Tile/Contents.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using hkc::tile::MapKind;

namespace hkc::from_linalg {
namespace {

Value isWithin(tile::Builder &b, Value index, Value length) {
  return b.map(MapKind::And,
               {b.map(MapKind::Ge, {index, b.integer(0)}), b.map(MapKind::Lt, {index, length})});
}

class TensorConverter {
public:
  TensorConverter(Program &program, Operation *op)
      : program(program), b(program.b), op(op), type(cast<ShapedType>(op->getResult(0).getType())),
        result(program.arrayOf(op->getResult(0))) {
    result.element = convertElementType(type);
  }

  LogicalResult run() {
    TypeSwitch<Operation *>(op)
        .Case([&](tensor::EmptyOp empty) { setShape(empty.getDynamicSizes()); })
        .Case([&](tensor::SplatOp splat) {
          setShape(splat.getDynamicSizes());
          result.fill = splat.getInput();
        })
        .Case([&](tensor::CastOp) { result = source(); })
        .Case([&](tensor::ExpandShapeOp expand) {
          reshape(program.sizesOf(expand.getMixedOutputShape()));
        })
        .Case<arith::ConstantOp, tensor::CollapseShapeOp, tensor::ReshapeOp, tensor::ExtractSliceOp,
              tensor::InsertSliceOp, tensor::InsertOp, tensor::PadOp, tensor::ConcatOp,
              tensor::GenerateOp, tensor::FromElementsOp>([&](auto own) { convert(own); })
        .Default([&](Operation *) { convertElementwise(); });
    for (auto [size, known] : llvm::zip(result.shape, type.getShape()))
      if (ShapedType::isStatic(known) && succeeded(program.tie(size, b.integer(known))))
        size = b.integer(known);
    return failure(program.hasFailed);
  }

private:
  Array &source(unsigned number = 0) { return program.arrayOf(op->getOperand(number)); }
  Value leader(Value size) { return program.leaderOf(size); }

  void setShape(ValueRange dynamic = {}) {
    result.shape = program.sizesOf(getMixedValues(type.getShape(), dynamic, b));
  }

  void convert(arith::ConstantOp constant) {
    setShape();
    auto dense = dyn_cast<DenseElementsAttr>(constant.getValue());
    if (dense && dense.isSplat()) {
      // It stands in the function, as other fills do.
      OpBuilder builder(constant);
      result.fill =
          arith::ConstantOp::create(builder, op->getLoc(), dense.getSplatValue<TypedAttr>());
    } else if (!tile::bytesOf(constant.getValue())) {
      program.refuse(op) << "the file does not hold this constant's elements";
    } else if (type.getNumElements() > 0) {
      result.storage = program.addTemp(result, "constant");
      result.storage.getDefiningOp()->setAttr(
          tile::kContents,
          dense && type.getElementType().isIndex()
              ? DenseElementsAttr::getFromRawBuffer(type.clone(result.element), dense.getRawData())
              : constant.getValue());
    }
  }

  void reshape(Values shape) {
    Array whole = source();
    result.shape = std::move(shape);
    result.fill = whole.fill;
    if (whole.fill || !whole.storage)
      return;
    // No strides need reach a slice's elements in another shape.
    if (whole.storage.getDefiningOp<tile::ViewOp>()) {
      whole.storage = {};
      generate(program, whole,
               [&](KernelBuilder &k, ValueRange at) { return k.load(source(), at); });
    }
    result.storage =
        tile::ReshapeOp::create(b, b.getType<tile::TensorType>(result.element, result.shape.size()),
                                whole.storage, result.shape);
  }

  void convert(tensor::CollapseShapeOp collapse) {
    Values shape;
    for (const ReassociationIndices &group : collapse.getReassociationIndices()) {
      shape.push_back(leader(source().shape[group.front()]));
      for (int64_t dim : llvm::drop_begin(group))
        shape.back() = b.map(MapKind::Mul, {shape.back(), leader(source().shape[dim])});
    }
    reshape(std::move(shape));
  }

  void convert(tensor::ReshapeOp reshaped) {
    SmallVector<OpFoldResult> sizes = getAsIndexOpFoldResult(b.getContext(), type.getShape());
    if (auto listed = reshaped.getShape().getDefiningOp<tensor::FromElementsOp>())
      sizes = getAsOpFoldResult(listed.getElements());
    else if (!type.hasStaticShape())
      program.refuse(op) << "its shape must be static, or come from 'tensor.from_elements'";
    reshape(llvm::map_to_vector(program.sizesOf(sizes),
                                [&](Value size) { return b.convert(size, b.getI64Type()); }));
  }

  void convert(tensor::ExtractSliceOp slice) {
    Values counts = program.sizesOf(slice.getMixedSizes());
    llvm::SmallBitVector isDropped = slice.getDroppedDims();
    SmallVector<bool> isKept;
    for (auto [dim, count] : llvm::enumerate(counts))
      if (isKept.emplace_back(!isDropped[dim]))
        result.shape.push_back(count);
    result.fill = source().fill;
    if (result.fill || !source().storage)
      return;
    auto isKnown = [&](OpFoldResult start) {
      return isa<Attribute>(start) || program.onHost(cast<Value>(start));
    };
    Values steps = program.sizesOf(slice.getMixedStrides());
    if (llvm::all_of(slice.getMixedOffsets(), isKnown)) {
      result.storage = tile::ViewOp::create(
          b, b.getType<tile::TensorType>(result.element, result.shape.size()), source().storage,
          program.sizesOf(slice.getMixedOffsets()), counts, steps, isKept);
      return;
    }
    generate(program, result, [&](KernelBuilder &k, ValueRange at) {
      Values indices = scalarsOf(k, slice.getMixedOffsets());
      for (auto [index, step, kept] : llvm::zip(indices, steps, isKept))
        if (kept) {
          index =
              k.b.map(MapKind::Add, {index, k.b.map(MapKind::Mul, {at.front(), k.import(step)})});
          at = at.drop_front();
        }
      return k.load(source(), indices);
    });
  }

  static Values scalarsOf(KernelBuilder &k, ArrayRef<OpFoldResult> all) {
    return llvm::map_to_vector(all, [&](OpFoldResult own) {
      std::optional<int64_t> known = getConstantIntValue(own);
      return known ? k.b.integer(*known) : k.translate(cast<Value>(own));
    });
  }

  void convert(tensor::InsertSliceOp slice) {
    result.shape = source(1).shape;
    generate(program, result, [&](KernelBuilder &k, ValueRange at) {
      Value isInside = k.b.integer(1, b.getI1Type());
      Values indices;
      for (auto [dim, index, start, count, step] : llvm::enumerate(
               at, scalarsOf(k, slice.getMixedOffsets()), scalarsOf(k, slice.getMixedSizes()),
               scalarsOf(k, slice.getMixedStrides()))) {
        Value gap = k.b.map(MapKind::Sub, {index, start}), own = k.b.map(MapKind::Div, {gap, step});
        Value isOnStep = k.b.map(MapKind::Eq, {k.b.map(MapKind::Rem, {gap, step}), k.b.integer(0)});
        isInside = k.b.map(
            MapKind::And, {isInside, k.b.map(MapKind::And, {isOnStep, isWithin(k.b, own, count)})});
        if (!slice.getDroppedDims()[dim])
          indices.push_back(own);
      }
      return k.b.select(isInside, k.load(source(), indices), k.load(source(1), at));
    });
  }

  void convert(tensor::InsertOp insert) {
    result.shape = source(1).shape;
    generate(program, result, [&](KernelBuilder &k, ValueRange at) {
      Value isHere = k.b.integer(1, b.getI1Type());
      for (auto [index, place] : llvm::zip(at, insert.getIndices()))
        isHere = k.b.map(MapKind::And, {isHere, k.b.map(MapKind::Eq, {index, k.translate(place)})});
      return k.b.select(isHere, k.translate(insert.getScalar()), k.load(source(1), at));
    });
  }

  Value yieldAt(KernelBuilder &k, ValueRange at) {
    Block &body = op->getRegion(0).front();
    for (auto [argument, index] : llvm::zip(body.getArguments(), at))
      k.values[argument] = index;
    return k.translate(body.back().getOperand(0));
  }

  void convert(tensor::PadOp pad) {
    Values lows = program.sizesOf(pad.getMixedLowPad());
    for (auto [low, size, high] :
         llvm::zip(lows, source().shape, program.sizesOf(pad.getMixedHighPad())))
      result.shape.push_back(b.map(MapKind::Add, {b.map(MapKind::Add, {leader(size), low}), high}));
    generate(program, result, [&](KernelBuilder &k, ValueRange at) {
      Value isInside = k.b.integer(1, b.getI1Type());
      Values indices;
      for (auto [index, low, size, padded] : llvm::zip(at, lows, source().shape, result.shape)) {
        indices.push_back(k.b.map(MapKind::Sub, {index, k.import(low)}));
        if (padded != leader(size))
          isInside =
              k.b.map(MapKind::And, {isInside, isWithin(k.b, indices.back(), k.import(size))});
      }
      return k.b.select(isInside, k.load(source(), indices), yieldAt(k, at));
    });
  }

  void convert(tensor::GenerateOp generated) {
    setShape(generated.getDynamicExtents());
    generate(program, result, [&](KernelBuilder &k, ValueRange at) { return yieldAt(k, at); });
  }

  void convert(tensor::ConcatOp concat) {
    uint64_t along = concat.getDim();
    result.shape = source().shape;
    Values starts{b.integer(0)};
    for (Value input : concat.getInputs())
      for (auto [dim, size] : llvm::enumerate(program.arrayOf(input).shape))
        if (dim == along)
          starts.push_back(b.map(MapKind::Add, {starts.back(), leader(size)}));
        else if (failed(program.tie(size, result.shape[dim])))
          return;
    result.shape[along] = starts.back();
    generate(program, result, [&](KernelBuilder &k, ValueRange at) {
      Value value;
      Values indices(at);
      for (auto [input, start] : llvm::zip(concat.getInputs(), starts)) {
        indices[along] = k.b.map(MapKind::Sub, {at[along], k.import(start)});
        Value own = k.load(program.arrayOf(input), indices);
        value = value ? k.b.select(k.b.map(MapKind::Ge, {at[along], k.import(start)}), own, value)
                      : own;
      }
      return value;
    });
  }

  void convert(tensor::FromElementsOp listed) {
    setShape();
    if (llvm::all_of(op->getUsers(), [&](Operation *user) {
          return isa<tensor::ReshapeOp>(user) && user->getOperand(0) != listed;
        }))
      return;
    generate(program, result, [&](KernelBuilder &k, ValueRange at) {
      Value flat = k.b.integer(0), value = k.b.constant(0, result.element);
      for (auto [index, size] : llvm::zip(at, type.getShape()))
        flat = k.b.map(MapKind::Add, {k.b.map(MapKind::Mul, {flat, k.b.integer(size)}), index});
      for (auto [number, element] : llvm::enumerate(listed.getElements()))
        value = k.b.select(k.b.map(MapKind::Eq, {flat, k.b.integer(int64_t(number))}),
                           k.translate(element), value);
      return value;
    });
  }

  void convertElementwise() {
    if (!op->hasTrait<OpTrait::Elementwise>() || op->getNumResults() != 1) {
      program.refuse(op) << "'" << op->getName() << "' has no counterpart in the tile dialect";
      return;
    }
    result.shape = source(op->getNumOperands() - 1).shape;
    for (Value operand : op->getOperands())
      for (auto [size, own] : llvm::zip(program.arrayOf(operand).shape, result.shape))
        (void)program.tie(size, own);
    generate(program, result, [&](KernelBuilder &k, ValueRange at) {
      Value value = translateScalarOp(
          k.b, op->getResult(0), llvm::map_to_vector(op->getOperands(), [&](Value own) {
            return isa<ShapedType>(own.getType()) ? k.load(program.arrayOf(own), at)
                                                  : k.translate(own);
          }));
      if (!value)
        program.refuse(op) << "'" << op->getName() << "' has no counterpart in the tile dialect";
      return value ? value : k.b.constant(0, result.element);
    });
  }

  Program &program;
  tile::Builder &b;
  Operation *op;
  ShapedType type;
  Array &result;
};

} // namespace

LogicalResult convertTensorOp(Program &program, Operation *op) {
  return TensorConverter(program, op).run();
}

} // namespace hkc::from_linalg
