// Reads and writes the attributes that carry a kernel's settled choices.

#include "hkc/Analysis/Kernel.h"

#include "hkc/Analysis/Index.h"
#include "hkc/Analysis/Ordering.h"
#include "hkc/Analysis/Sparse.h"

using namespace mlir;

namespace hkc {

constexpr StringLiteral kUnitDim = "hkc.unit_dim", kAligned = "hkc.aligned", kSmall = "hkc.small";

bool Kernel::hasTarget() const {
  auto name = op->getAttrOfType<StringAttr>(kTarget);
  return name && findTarget(name);
}

const Target &Kernel::target() const { return *findTarget(op->getAttrOfType<StringAttr>(kTarget)); }

int64_t Kernel::integer(StringRef attribute) const {
  auto value = op->getAttrOfType<IntegerAttr>(attribute);
  return value ? value.getInt() : 0;
}

void Kernel::setInteger(StringRef attribute, int64_t value) const {
  op->setAttr(attribute, Builder(op).getI64IntegerAttr(value));
}

SmallVector<tile::AxisAttr> Kernel::axes() const {
  return llvm::to_vector((*this)->getAxes().getAsRange<tile::AxisAttr>());
}

tile::AxisAttr Kernel::axis(StringRef id) const {
  for (auto axis : (*this)->getAxes().getAsRange<tile::AxisAttr>())
    if (axis.getId() == id)
      return axis;
  return {};
}

int64_t Kernel::extent(StringRef id) const {
  return op->getAttrOfType<DictionaryAttr>(kExtents).getAs<IntegerAttr>(id).getInt();
}

int64_t Kernel::numElements(Type type) const { return countOf(digits(type)); }

Digits Kernel::digits(Type type, StringRef first) const {
  Digits all;
  for (StringRef axis : block::axisNames(type)) {
    Digits own = digitsOf(axis, extent(axis));
    all.insert(axis == first ? all.begin() : all.end(), own.begin(), own.end());
  }
  return all;
}

tile::ParameterAttr Kernel::parameter(Value argument) const {
  unsigned index = cast<BlockArgument>(tile::baseOf(argument)).getArgNumber();
  return cast<tile::ParameterAttr>((*this)->getParameters()[index]);
}

tile::ShapeOp Kernel::shape(Value tensor) {
  for (Operation *user : tile::baseOf(tensor).getUsers())
    if (auto shape = dyn_cast<tile::ShapeOp>(user))
      return shape;
  return {};
}

TensorFacts Kernel::facts(Value tensor) {
  tile::ShapeOp op = shape(tensor);
  auto unit = op->getAttrOfType<IntegerAttr>(kUnitDim);
  return {unit ? int(unit.getInt()) : -1, op->hasAttr(kAligned), op->hasAttr(kSmall)};
}

bool Kernel::isWritten(Value tensor) {
  return llvm::any_of(
      accessesOf(tensor),
      llvm::IsaPred<tile::StoreOp, tile::AtomicOp, block::StoreOp, block::AtomicOp>);
}

SmallVector<tile::SettingAttr> Kernel::settings() const {
  return llvm::filter_to_vector(
      (*this)->getSchedule().getAsRange<tile::SettingAttr>(), [&](tile::SettingAttr setting) {
        return setting.getTarget().empty() || setting.getTarget() == target().name;
      });
}

tile::SettingAttr Kernel::setting(StringRef directive, StringRef subject, StringRef key) const {
  tile::SettingAttr last;
  for (tile::SettingAttr setting : settings())
    if (setting.getDirective() == directive && setting.getSubject() == subject &&
        setting.getKey() == key)
      last = setting;
  return last;
}

int64_t Kernel::wavesAskedFor(StringRef id) const {
  if (auto asked = setting("waves", "", axis(id).getName()))
    return integerOf(asked);
  return llvm::any_of(settings(), [](tile::SettingAttr s) {
    return s.getDirective() == "waves" && !s.getKey().empty();
  });
}

void Kernel::record(const Twine &directive) const {
  Builder builder(op);
  SmallVector<Attribute> choices;
  if (auto known = op->getAttrOfType<ArrayAttr>(kChoices))
    llvm::append_range(choices, known);
  if (Attribute choice = builder.getStringAttr(directive); !llvm::is_contained(choices, choice))
    choices.push_back(choice);
  op->setAttr(kChoices, builder.getArrayAttr(choices));
}

int64_t integerOf(tile::SettingAttr setting) {
  return cast<IntegerAttr>(setting.getValue()).getInt();
}

StringRef wordOf(tile::SettingAttr setting) {
  return setting ? cast<StringAttr>(setting.getValue()).getValue() : StringRef();
}

int64_t vectorElements(Type type) {
  return kVectorBytes * 8 / std::max(4U, tile::elementOf(type).getIntOrFloatBitWidth()) /
         (tile::elementOf(type).isInteger(1) ? 2 : 1);
}

/// Whether an index rises by one along some axis, or does so between the wraps of a remainder.
static bool mayRise(Value index) {
  return !adjacentAxis(index).empty() || llvm::any_of(Affine(index).tiles, [](auto term) {
    tile::MapOp remainder = mapOf(term.first, tile::MapKind::Rem);
    return remainder && term.second == 1 && !adjacentAxis(remainder.getInputs()[0]).empty();
  });
}

Facts fastestFacts(tile::KernelOp kernel) {
  Facts facts{{}, true};
  for (auto shape : kernel.getRegion().getOps<tile::ShapeOp>()) {
    TensorFacts &tensor =
        facts.tensors[Kernel(kernel).parameter(shape.getTensor()).getName().str()];
    tensor.small = true;
    tensor.unitDim = int(shape.getSizes().size()) - 1;
    if (tensor.unitDim < 0)
      continue;
    std::optional<int64_t> row = constantOf(shape.getSizes().back());
    int64_t vector = vectorElements(shape.getTensor().getType());
    // Only an access to a whole tile gains from alignment, so ask it of no other tensor.
    tensor.aligned =
        (!row || (*row > 0 && *row % vector == 0)) &&
        llvm::any_of(accessesOf(shape.getTensor()), [&](Operation *user) {
          auto load = dyn_cast<tile::LoadOp>(user);
          return (load && readsSparseRows(load)) ||
                 TypeSwitch<Operation *, bool>(user)
                     .Case<tile::LoadOp, tile::StoreOp, tile::AtomicOp>(
                         [](auto access) { return mayRise(access.getIndices().back()); })
                     .Default(false);
        });
  }
  return facts;
}

void assume(tile::KernelOp kernel, const Facts &facts) {
  Builder builder(kernel);
  if (facts.narrow)
    kernel->setAttr(Kernel::kNarrow, builder.getUnitAttr());
  for (auto shape : kernel.getRegion().getOps<tile::ShapeOp>()) {
    auto found = facts.tensors.find(Kernel(kernel).parameter(shape.getTensor()).getName().str());
    if (found == facts.tensors.end())
      continue;
    const TensorFacts &tensor = found->second;
    if (tensor.unitDim >= 0)
      shape->setAttr(kUnitDim, builder.getI64IntegerAttr(tensor.unitDim));
    if (tensor.aligned && tensor.unitDim >= 0)
      shape->setAttr(kAligned, builder.getUnitAttr());
    if (tensor.small)
      shape->setAttr(kSmall, builder.getUnitAttr());
  }
}

} // namespace hkc
