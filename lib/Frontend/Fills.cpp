// Gives a `temp` or an `out` tensor its starting value, by calling a kernel that the compiler
// makes.
//
// Only a program can call, so a kernel that is launched by itself gets one around it.

#include "Generator.h"

#include "hkc/Dialect/Tile/Builder.h"

using namespace mlir;

namespace hkc::frontend {

using tile::Role;

/// The last dimensions of a fill are tiled. Each other one is an index of its grid.
constexpr unsigned tiledDimensions = 3;

bool Generator::checkCanStart(const Expr &start, bool isSymmetric, const Expr &type) {
  if (namesFlags(type))
    return error(Diag::Misplaced, start.position, "flags always start at 0");
  if (isSymmetric)
    return error(Diag::Misplaced, start.position, "a symmetric tensor has no starting value")
        .hint("other ranks could write it first; fill it in a kernel, and then call 'barrier()'");
  return true;
}

tile::KernelOp Generator::createFill(tile::TensorType type, Location location) {
  MLIRContext *context = builder.getContext();
  auto b = tile::Builder(location, OpBuilder::atBlockEnd(module->getBody()));
  ArrayAttr none = b.getArrayAttr({});
  std::string wanted = llvm::formatv("{0}_{1}_{2}d", tile::fillName,
                                     tile::spellingOf(tile::formatOf(type)), type.getRank());
  auto kernel = tile::KernelOp::create(b, uniqueSymbol(wanted), none, none, none);
  kernel->setAttr("tile.name", b.getStringAttr(tile::fillName));
  Block &body = kernel.getRegion().emplaceBlock();
  b.setInsertionPointToEnd(&body);

  SmallVector<Attribute> parameters, axes, names;
  auto addParameter = [&](const Twine &text, Role role, Type own) -> Value {
    StringAttr name = b.getStringAttr(text);
    parameters.push_back(tile::ParameterAttr::get(context, name, role, {}));
    return body.addArgument(own, NameLoc::get(name, location));
  };
  Value tensor = addParameter("Y", Role::Out, type);
  Value value = addParameter("value", Role::Scalar, type.getElementType());
  Values sizes, steps;
  for (unsigned dim = 0; dim < type.getRank(); ++dim) {
    sizes.push_back(addParameter("N" + Twine(dim), Role::Size, b.getI64Type()));
    StringAttr name = b.getStringAttr("i" + Twine(dim));
    names.push_back(name);
    bool isTiled = dim + tiledDimensions >= type.getRank();
    if (isTiled)
      axes.push_back(tile::AxisAttr::get(context, name, name, 0));
    steps.push_back(isTiled ? tile::SizeOp::create(b, b.getI64Type(), name) : b.integer(1));
  }
  kernel.setParametersAttr(b.getArrayAttr(parameters));
  kernel.setAxesAttr(b.getArrayAttr(axes));
  tile::ShapeOp::create(b, tensor, sizes);
  if (sizes.empty()) {
    names.push_back(b.getStringAttr("point"));
    sizes = steps = {b.integer(1)};
  }

  auto grid = tile::GridOp::create(b, Values(sizes.size(), b.integer(0)), sizes, steps,
                                   b.getArrayAttr(names));
  b.setInsertionPointToEnd(&grid.getRegion().emplaceBlock());
  Values indices;
  for (auto [attribute, size, step] : llvm::zip(names, sizes, steps)) {
    auto name = mlir::cast<StringAttr>(attribute);
    Location named = NameLoc::get(name, location);
    Value index = b.getBlock()->addArgument(b.getI64Type(), named);
    if (step.getDefiningOp<tile::SizeOp>())
      index = tile::AxisOp::create(b, named, tile::valueType(name, b.getI64Type()), index, size);
    indices.push_back(index);
  }
  tile::StoreOp::create(b, value, tensor, ValueRange(indices).take_front(type.getRank()));
  return kernel;
}

bool Generator::fill(const Item &tensor, const Expr &start) {
  Value value =
      coerce(evaluate(start), defaultFormat(tensor), "'" + tensor.tensor->name.text + "'");
  if (!value || !checkWritable(tensor))
    return false;
  auto type = mlir::cast<tile::TensorType>(tensor.value.getType());
  tile::KernelOp &kernel = fills[type];
  if (!kernel)
    kernel = createFill(type, start.position.location());
  Values inputs{tensor.value, value};
  llvm::append_range(inputs, tensor.tensor->shape);
  tile::CallOp::create(builder, locate(start.position), kernel.getSymName(), inputs);
  return true;
}

bool Generator::fillParameters(const Definition &definition) {
  return llvm::all_of(definition.parameters, [&](const Parameter &parameter) {
    return !parameter.start || fill(Item(*findLocal(parameter.name.text)), *parameter.start);
  });
}

bool Generator::generateWrapper(const Instance &instance) {
  const Definition &kernel = *instance.definition;
  if (!fillParameters(kernel))
    return false;
  // It has the same parameters as the kernel, since -D pins the sizes of both.
  std::string symbol = uniqueSymbol((kernel.name.text + "_kernel").str());
  instances.push_back({&kernel, instance.generics, symbol, nullptr, true});
  tile::CallOp::create(builder, locate(kernel.name.position), symbol, top.block->getArguments());
  return true;
}

} // namespace hkc::frontend
