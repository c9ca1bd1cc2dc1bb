// Builds one kernel for each pair of tensor types.

#include "Copies.h"

#include "Stages.h"
#include "hkc/Loops/Scratch.h"

using namespace mlir;
using hkc::tile::Role;

namespace hkc::gradient {

constexpr unsigned kTiledDims = 3;

static tile::KernelOp buildCopy(Location place, Type from, tile::TensorType to) {
  tile::Builder b(place, place.getContext());
  ArrayAttr none = b.getArrayAttr({});
  Kernel kernel = tile::KernelOp::create(b, "copy", none, none, none);
  b.createBlock(&kernel->getRegion());
  Value source = from ? addParameter(kernel.op, "X", Role::In, from) : Value();
  Value target = addParameter(kernel.op, "Y", Role::Out, to);
  Values shape, steps;
  AxisList axes;
  SmallVector<Attribute> names;
  for (unsigned dim = 0; dim < to.getRank(); ++dim) {
    shape.push_back(addParameter(kernel.op, "N" + Twine(dim), Role::Size, b.getI64Type()));
    StringAttr name = b.getStringAttr("i" + Twine(dim));
    names.push_back(name);
    axes.push_back(dim + kTiledDims >= to.getRank() ? addAxis(kernel, name, 0) : nullptr);
    steps.push_back(axes.back() ? tile::SizeOp::create(b, b.getI64Type(), axes.back())
                                : b.integer(1));
  }
  for (Value tensor : {source, target})
    if (tensor)
      tile::ShapeOp::create(b, tensor, shape);
  if (shape.empty()) {
    shape = steps = {b.integer(1)};
    names = {b.getStringAttr("point")};
  }
  auto grid = tile::GridOp::create(b, Values(shape.size(), b.integer(0)), shape, steps,
                                   b.getArrayAttr(names));
  Block *body = b.createBlock(&grid.getRegion());
  for (size_t dim = 0; dim < shape.size(); ++dim)
    body->addArgument(b.getI64Type(), place);
  Values indices;
  for (auto [axis, index, length] : llvm::zip(axes, body->getArguments(), shape))
    indices.push_back(axis ? openAxis(b, kernel, axis, index, length) : Value(index));
  Type element = to.getElementType();
  tile::StoreOp::create(
      b, source ? b.convert(loadFrom(b, source, indices), element) : b.constant(0, element), target,
      indices);
  return kernel.op;
}

void Copies::call(tile::Builder &b, Value from, Value to, ValueRange shape) {
  Type source = from ? from.getType() : Type();
  tile::KernelOp &kernel = kernels[{source, to.getType()}];
  if (!kernel)
    addKernel(module, kernel = buildCopy(b.getLoc(), source, cast<tile::TensorType>(to.getType())),
              from ? "copy" : "clear");
  Values inputs{from, to};
  llvm::append_range(inputs, shape);
  tile::CallOp::create(b, kernel.getSymName(), ArrayRef(inputs).drop_front(!from));
}

} // namespace hkc::gradient
