// Follows a task's tensors back to the program.

#include "hkc/Analysis/Tasks.h"

#include "hkc/Dialect/Tile/Ranks.h"

using namespace mlir;

namespace hkc {

SmallVector<std::string> findConstants(tile::ProgramOp program, Kernel kernel) {
  SmallVector<std::string> constants;
  for (BlockArgument tensor : kernel.body().getArguments()) {
    bool isConstant = isa<tile::TensorType>(tensor.getType()), isPassed = false;
    program.walk([&](tile::CallOp call) {
      if (!isConstant || call.getCallee() != kernel->getSymName())
        return;
      Value whole = tile::baseOf(call.getInputs()[tensor.getArgNumber()]);
      auto parameter = dyn_cast<BlockArgument>(whole);
      isPassed = true;
      isConstant =
          parameter && parameter.getOwner()->getParentOp() == program &&
          tile::parametersOf(program)[parameter.getArgNumber()].getRole() == tile::Role::In &&
          !tile::isMarked(whole, tile::kSymmetric);
    });
    if (isConstant && isPassed)
      constants.push_back(kernel.parameter(tensor).getName().str());
  }
  return constants;
}

void markTask(Kernel kernel, ArrayRef<std::string> fed) {
  auto unit = UnitAttr::get(kernel->getContext());
  NamedAttrList names;
  for (const std::string &name : fed)
    names.append(name, unit);
  kernel.op->setAttr(kTask, fed.empty() ? Attribute(unit) : names.getDictionary(unit.getContext()));
}

bool isFed(Kernel kernel, Value tensor) {
  auto names = kernel.op->getAttrOfType<DictionaryAttr>(kTask);
  return names && isa<BlockArgument>(tensor) && names.contains(kernel.parameter(tensor).getName());
}

} // namespace hkc
