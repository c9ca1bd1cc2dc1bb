// Expands `print` and `assert` into writes to a log tensor, in the form of hkc/Bundle/Log.h.
//
// An access outside a tensor is dropped, which is how a position whose assertion holds writes
// nothing.

#include "Expander.h"

#include "hkc/Transforms/Expand.h"

using namespace mlir;

namespace hkc::expand {
namespace {

using tile::MapKind;

constexpr StringLiteral messagesAttribute = "tile.messages";
constexpr int64_t logWords = 1 << 17;

/// Appends the log to the parameters of a kernel or program.
FailureOr<Value> addLog(Operation *entry) {
  SmallVector<Attribute> parameters = llvm::to_vector_of<Attribute>(tile::parametersOf(entry));
  for (Attribute parameter : parameters)
    if (cast<tile::ParameterAttr>(parameter).getName() == logParameter)
      return emitError(entry->getLoc()) << "the name '" << logParameter << "' is reserved";
  Block &body = entry->getRegion(0).front();
  auto b = OpBuilder::atBlockBegin(&body);
  StringAttr name = b.getStringAttr(logParameter);
  parameters.push_back(tile::ParameterAttr::get(b.getContext(), name, tile::Role::Inout, {}));
  entry->setAttr("parameters", b.getArrayAttr(parameters));
  Value log = body.addArgument(tile::TensorType::get(b.getContext(), b.getI64Type(), 1),
                               NameLoc::get(name, entry->getLoc()));
  tile::ShapeOp::create(b, entry->getLoc(), log, tile::createInteger(b, entry->getLoc(), logWords));
  return log;
}

Value toWord(tile::Builder &b, Value value) {
  if (tile::isFloat(tile::formatOf(value.getType())))
    return b.map(MapKind::Bitcast, b.convert(value, b.getF64Type()), b.getI64Type());
  return b.convert(value, b.getI64Type());
}

/// Writes one record for each live position, and returns the message's entry in the table.
Attribute writeRecords(Operation *op, Value log, int64_t index) {
  tile::Builder b(op);
  auto assertion = dyn_cast<tile::AssertOp>(op);
  ValueRange values = op->getOperands().drop_front(assertion ? 1 : 0);
  SmallVector<StringAttr> axes = tile::unionOfAxes(op->getOperandTypes());
  SmallVector<Value> words = {b.integer(index)};
  SmallVector<Type> types;
  for (Value value : values) {
    words.push_back(toWord(b, value));
    types.push_back(tile::elementOf(value.getType()));
  }
  Value start = b.integer(0);
  if (assertion)
    start = b.select(assertion.getCondition(), b.integer(logWords), start);
  tile::AtomicOp::create(b, tile::valueType(axes, b.getI64Type()),
                         assertion ? tile::AtomicKind::Fail : tile::AtomicKind::Print, log, start,
                         words, tile::Order::Relaxed);
  return b.getDictionaryAttr({{"assertion", b.getBoolAttr(bool(assertion))},
                              {"text", op->getAttr("text")},
                              {"types", b.getTypeArrayAttr(types)},
                              {"position", LocationAttr(op->getLoc())}});
}

} // namespace

LogicalResult expandMessages(ModuleOp module) {
  SmallVector<Attribute> table;
  if (auto earlier = module->getAttrOfType<ArrayAttr>(messagesAttribute))
    table.assign(earlier.getValue());
  DenseSet<StringRef> logging;
  for (auto kernel : module.getOps<tile::KernelOp>()) {
    SmallVector<Operation *> reports;
    kernel.walk([&](Operation *op) {
      if (isa<tile::PrintOp, tile::AssertOp>(op))
        reports.push_back(op);
    });
    if (reports.empty())
      continue;
    FailureOr<Value> log = addLog(kernel);
    if (failed(log))
      return failure();
    logging.insert(kernel.getSymName());
    for (Operation *op : reports) {
      table.push_back(writeRecords(op, *log, int64_t(table.size())));
      op->erase();
    }
  }
  for (auto program : module.getOps<tile::ProgramOp>()) {
    FailureOr<Value> log = Value();
    SmallVector<tile::CallOp> calls;
    program.walk([&](tile::CallOp call) { calls.push_back(call); });
    for (tile::CallOp call : calls) {
      if (!logging.contains(call.getCallee()))
        continue;
      if (!*log && failed(log = addLog(program)))
        return failure();
      call.getInputsMutable().append(*log);
    }
  }
  if (!table.empty())
    module->setAttr(messagesAttribute, ArrayAttr::get(module.getContext(), table));
  return success();
}

} // namespace hkc::expand

std::vector<hkc::LogMessage> hkc::messagesOf(ModuleOp module) {
  std::vector<LogMessage> messages;
  auto table = module->getAttrOfType<ArrayAttr>(expand::messagesAttribute);
  for (Attribute attribute : table ? table.getValue() : ArrayRef<Attribute>()) {
    // The table may have been written by hand, and a malformed entry must still keep its index.
    LogMessage &message = messages.emplace_back(LogMessage{.position = module.getLoc()});
    auto entry = dyn_cast<DictionaryAttr>(attribute);
    if (!entry)
      continue;
    if (auto flag = entry.getAs<BoolAttr>("assertion"))
      message.isAssertion = flag.getValue();
    if (auto text = entry.getAs<StringAttr>("text"))
      message.text = text.getValue();
    if (auto position = entry.getAs<LocationAttr>("position"))
      message.position = position;
    if (auto types = entry.getAs<ArrayAttr>("types"))
      for (Attribute type : types)
        if (auto held = dyn_cast<TypeAttr>(type))
          message.types.push_back(held.getValue());
  }
  return messages;
}
