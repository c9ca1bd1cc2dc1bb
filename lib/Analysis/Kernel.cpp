// Reads and writes the attributes that carry a kernel's settled choices.

#include "hkc/Analysis/Kernel.h"

#include "hkc/Analysis/Index.h"
#include "hkc/Analysis/Ordering.h"
#include "hkc/Analysis/Sparse.h"
#include "hkc/Target/Names.h"

#include "llvm/ADT/StringExtras.h"

using namespace mlir;

namespace hkc {

const Target &Kernel::target() const {
  return *findTarget(op->getAttrOfType<TargetAttr>(kTarget).getName());
}

bool Kernel::narrow() const {
  auto facts = op->getAttrOfType<FactsAttr>(kFacts);
  return facts && facts.getNarrow();
}

int64_t Kernel::wavesAskedFor(StringRef id) const {
  if (!schedule())
    return 0;
  auto asked = schedule().getSplit().getAs<IntegerAttr>(axis(id).getName());
  return asked ? asked.getInt() : !schedule().getSplit().empty();
}

int64_t Kernel::sharedBytes() const {
  int64_t end = 0;
  auto reach = [&](auto placed, int64_t slotBytes) {
    if (std::optional<uint64_t> offset = placed.getOffset())
      end = std::max(end, int64_t(*offset + slotBytes * placed.getSlots()));
  };
  op.walk([&](Operation *inner) {
    if (auto alloc = dyn_cast<block::AllocOp>(inner))
      reach(alloc, block::slotBytes(alloc));
    else if (auto ring = dyn_cast<block::RingOp>(inner))
      reach(ring, kRingSlotBytes);
  });
  return end;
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

void Kernel::setSizes(DictionaryAttr tiles) const {
  SmallVector<Attribute> sized;
  for (tile::AxisAttr axis : axes()) {
    auto size = axis.getSize() ? nullptr : tiles.getAs<IntegerAttr>(axis.getId());
    sized.push_back(
        size ? tile::AxisAttr::get(op.getContext(), axis.getId(), axis.getName(), size.getInt())
             : axis);
  }
  op.setAxesAttr(ArrayAttr::get(op.getContext(), sized));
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
  Kernel kernel = cast<tile::KernelOp>(tile::baseOf(tensor).getParentBlock()->getParentOp());
  auto all = kernel.op->getAttrOfType<FactsAttr>(kFacts);
  auto own =
      all ? all.getTensors().getAs<TensorFactsAttr>(kernel.parameter(tensor).getName()) : nullptr;
  return own ? TensorFacts{int(own.getUnitDim()), own.getAligned(), own.getSmall()} : TensorFacts();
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

Location Kernel::blame(StringRef directive, StringRef subject, StringRef key) const {
  tile::SettingAttr asked = setting(directive, subject, key);
  return asked ? Location(asked.getPosition()) : op.getLoc();
}

static void addChoice(Operation *kernel, StringRef directive, StringRef subject, StringRef key,
                      Attribute value, ArrayRef<NamedAttribute> options) {
  Builder builder(kernel);
  auto choice = builder.getAttr<tile::SettingAttr>("", directive, subject, key, value,
                                                   builder.getDictionaryAttr(options),
                                                   builder.getUnknownLoc());
  SmallVector<tile::SettingAttr> choices;
  if (auto known = kernel->getAttrOfType<ChoicesAttr>(kChoices))
    llvm::append_range(choices, known.getSettings());
  if (!llvm::is_contained(choices, choice))
    choices.push_back(choice);
  kernel->setAttr(kChoices, builder.getAttr<ChoicesAttr>(choices));
}

void Kernel::record(StringRef directive, StringRef subject, StringRef key, int64_t value) const {
  addChoice(op, directive, subject, key, Builder(op).getI64IntegerAttr(value), {});
}

void Kernel::record(StringRef directive, StringRef subject, StringRef key, StringRef word,
                    ArrayRef<NamedAttribute> options) const {
  addChoice(op, directive, subject, key, Builder(op).getStringAttr(word), options);
}

OwningOpRef<ModuleOp> isolate(tile::KernelOp kernel) {
  OwningOpRef<ModuleOp> module = ModuleOp::create(kernel.getLoc());
  if (Block *siblings = kernel->getBlock())
    for (tile::ExternFnOp function : siblings->getOps<tile::ExternFnOp>())
      module->push_back(function.clone());
  module->push_back(kernel.clone());
  return module;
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
  kernel.getContext()->loadDialect<HkcDialect>();
  Builder builder(kernel);
  NamedAttrList tensors;
  for (const auto &[name, tensor] : facts.tensors)
    tensors.append(name, builder.getAttr<TensorFactsAttr>(
                             tensor.unitDim, tensor.aligned && tensor.unitDim >= 0, tensor.small));
  kernel->setAttr(kFacts, builder.getAttr<FactsAttr>(facts.narrow,
                                                     tensors.getDictionary(builder.getContext())));
}

LogicalResult setTarget(tile::KernelOp kernel, StringRef name) {
  if (!findTarget(name))
    return emitError(kernel.getLoc())
           << "'" << name << "' is not a target; expected " << llvm::join(targetNames(), ", ");
  kernel.getContext()->loadDialect<HkcDialect>();
  kernel->setAttr(kTarget, TargetAttr::get(kernel.getContext(), name));
  return success();
}

} // namespace hkc
