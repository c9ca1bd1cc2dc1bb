// Turns a kernel's ops into the machine's instructions.

#include "Translate.h"

#include "hkc/Dialect/Tile/Ranks.h"

#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace hkc::interpreter {
namespace {

using Opcode = Instruction::Opcode;

class Translator {
public:
  Translator(tile::KernelOp kernel, const TileSizes &sizes, TileSizes &longest, Machine &machine)
      : machine(machine) {
    for (auto axis : kernel.getAxes().getAsRange<tile::AxisAttr>()) {
      axisNumbers[axis.getId()] = machine.axes.size();
      machine.axes.push_back(
          {.size = sizes.at(axis.getId().str()), .longest = &longest[axis.getId().str()]});
    }
  }

  Body translate(Region &region) {
    Body body;
    if (region.empty())
      return body;
    body.arguments = registersOf(region.getArguments());
    for (Operation &op : region.front()) {
      if (op.hasTrait<OpTrait::IsTerminator>())
        body.results = registersOf(op.getOperands());
      else if (!isa<tile::ShapeOp, tile::RequireOp, tile::WhenOp>(op))
        body.instructions.push_back(translate(&op));
    }
    return body;
  }

private:
  template <typename Range>
  Indices axesNamed(const Range &ids) {
    Indices numbers;
    for (Attribute id : ids)
      numbers.push_back(axisNumbers.at(id));
    return numbers;
  }

  Indices registersOf(ValueRange values) {
    Indices numbers;
    for (Value value : values) {
      auto [known, isNew] = registerNumbers.try_emplace(value, machine.registers.size());
      Type type = value.getType();
      if (isNew)
        machine.registers.push_back({tile::formatOf(type), axesNamed(tile::axesOf(type)),
                                     std::vector<Bits>(type.isIntOrFloat() ? 1 : 0)});
      numbers.push_back(known->second);
    }
    return numbers;
  }

  Instruction translate(Operation *op) {
    Instruction out = {.operands = registersOf(op->getOperands()),
                       .results = registersOf(op->getResults()),
                       .ordering = orderingOf(op),
                       .source = op};
    for (Region &region : op->getRegions())
      out.bodies.push_back(translate(region));
    auto over = [&](const auto &ids, Opcode opcode) {
      out.axes = axesNamed(ids);
      return opcode;
    };
    out.opcode =
        llvm::TypeSwitch<Operation *, Opcode>(op)
            .Case([&](tile::ConstantOp op) {
              out.constant = tile::bitsOf(op.getValue());
              return Opcode::Constant;
            })
            .Case([&](tile::SizeOp op) {
              out.constant = machine.axes[axisNumbers.at(op.getAxisAttr())].size;
              return Opcode::Constant;
            })
            .Case([&](tile::MapOp op) {
              out.function = op.getKind();
              out.choice = choiceOf(op);
              return Opcode::Map;
            })
            .Case([&](tile::ExternOp op) { return describe(op, out); })
            .Case([&](tile::AtomicOp op) { return describe(op, out); })
            .Case([&](tile::ReduceOp op) { return over(op.getAxes(), describe(op, out)); })
            .Case([&](tile::DotOp op) { return over(op.getAxes(), Opcode::Dot); })
            .Case([&](tile::ReindexOp op) { return over(op.getAxes(), Opcode::Reindex); })
            .Case([&](tile::TopKOp op) { return over(std::array{op.getAxisAttr()}, Opcode::TopK); })
            .Case([&](tile::ScanOp op) {
              out.reverse = op.getReverse();
              return over(std::array{op.getAxisAttr()}, Opcode::Scan);
            })
            .Case<tile::PrintOp, tile::AssertOp>([&](auto report) {
              out.text = report.getText();
              return isa<tile::PrintOp>(op) ? Opcode::Print : Opcode::Assert;
            })
            .Case([](tile::AxisOp) { return Opcode::Axis; })
            .Case<tile::BroadcastOp, tile::SparseOp>([](auto) { return Opcode::Broadcast; })
            .Case([](tile::OnOp) { return Opcode::On; })
            .Case([](tile::LoadOp) { return Opcode::Load; })
            .Case([](tile::StoreOp) { return Opcode::Store; })
            .Case([](tile::FenceOp) { return Opcode::Fence; })
            .Case([&](tile::GridOp op) {
              out.text = op->getParentOfType<tile::KernelOp>().getSymName();
              for (StringRef name : op.getNames().getAsValueRange<StringAttr>())
                out.names.push_back(name.str());
              return Opcode::Grid;
            })
            .Case([](scf::ForOp) { return Opcode::For; })
            .Case([](scf::WhileOp) { return Opcode::While; })
            .Case([](scf::IfOp) { return Opcode::If; })
            .DefaultUnreachable("verifyForm admits no other op");
    return out;
  }

  Opcode describe(tile::ExternOp op, Instruction &out) {
    out.text = op.getCallee();
    auto callee = SymbolTable::lookupNearestSymbolFrom<tile::ExternFnOp>(op, op.getCalleeAttr());
    if (!callee.getRegion().empty())
      out.bodies.push_back(translate(callee.getRegion()));
    return Opcode::Extern;
  }

  static Instruction::Choice choiceOf(tile::MapOp op) {
    using Choice = Instruction::Choice;
    bool isLogic = tile::formatOf(op.getType()) == Format::Bool;
    if (isLogic && (op.getKind() == tile::MapKind::And || op.getKind() == tile::MapKind::Or))
      return op.getKind() == tile::MapKind::And ? Choice::And : Choice::Or;
    return op.getKind() == tile::MapKind::Select ? Choice::Select : Choice::None;
  }

  static Opcode describe(tile::AtomicOp op, Instruction &out) {
    bool waits = op.getKind() == tile::AtomicKind::Wait;
    if (waits || op.getKind() == tile::AtomicKind::Load)
      out.update = Instruction::Update::None;
    else if (tile::appendsToLog(op.getKind()))
      out.update = op.getKind() == tile::AtomicKind::Fail ? Instruction::Update::Fail
                                                          : Instruction::Update::Print;
    else if (auto function = tile::symbolizeMapKind(tile::stringifyAtomicKind(op.getKind())))
      out.function = *function;
    else
      out.update = op.getKind() == tile::AtomicKind::Cas ? Instruction::Update::CompareExchange
                                                         : Instruction::Update::Exchange;
    return waits ? Opcode::Wait : Opcode::Atomic;
  }

  static Opcode describe(tile::ReduceOp op, Instruction &out) {
    if (op.getKind() == tile::ReduceKind::Sum)
      return Opcode::Sum;
    out.reverse = op.getKind() == tile::ReduceKind::Min;
    out.function = out.reverse ? tile::MapKind::Min : tile::MapKind::Max;
    return op.getKind() == tile::ReduceKind::Argmax ? Opcode::Argmax : Opcode::Extreme;
  }

  Machine &machine;
  DenseMap<Attribute, unsigned> axisNumbers;
  DenseMap<Value, unsigned> registerNumbers;
};

} // namespace

Ordering orderingOf(Operation *op) {
  auto describe = [&](auto ordered) {
    // An atomic whose result is not used learns nothing, so no access can count on following it.
    tile::Order order = ordered.getOrder();
    if (order == tile::Order::Inferred)
      order = op->use_empty() ? tile::Order::Release : tile::Order::AcqRel;
    return Ordering{tile::acquires(order), tile::releases(order),
                    ordered.getScope() == tile::Scope::Workgroup};
  };
  return llvm::TypeSwitch<Operation *, Ordering>(op)
      .Case<tile::AtomicOp, tile::FenceOp>(describe)
      .Default(Ordering());
}

Body translate(tile::KernelOp kernel, const TileSizes &sizes, TileSizes &longest,
               Machine &machine) {
  return Translator(kernel, sizes, longest, machine).translate(kernel.getRegion());
}

} // namespace hkc::interpreter
