// Atomics, fences, other ranks' tensors and the meetings of ranks.
//
// Barriers already stand before each release and after each acquire, so one thread's fence serves
// the whole workgroup.

#include "hkc/Analysis/Ordering.h"
#include "Distributor.h"

using namespace mlir;

namespace hkc {

/// The template argument that selects a scope in the prelude.
static StringRef spell(tile::Scope scope) {
  if (scope == tile::Scope::Device)
    return "";
  return scope == tile::Scope::System ? "<HK_SYSTEM_SCOPE>" : "<HK_WORKGROUP_SCOPE>";
}

Value Distributor::world() {
  return addArgument(b.getType<wave::NativeType>("World *"), "world", "world", {});
}

void Distributor::lower(tile::OnOp op) {
  Expr peer = scalar(op.getPeer());
  Interval range = index.range(op.getPeer());
  // Where the rank is out of range, every access is masked.
  if (!range.within(0, tile::mostSharingRanks - 1))
    peer = peer & (tile::mostSharingRanks - 1);
  Value moved = call("on_rank", b.getType<wave::NativeType>("auto"),
                     {world(), scalars.lookup(op.getTensor()), narrow(peer, u32Type)})
                    .named(kernel.parameter(op).getName().getValue() + "_peer");
  scalars[op] = moved;
}

/// A lane appends one record at a time, so that the code for it stands once, not for each register.
void Distributor::appendToLog(block::AtomicOp op) {
  const Layout *layout = block::layoutOf(op.getType());
  bool fails = op.getKind() == tile::AtomicKind::Fail;
  auto isLive = [&](Point &point) {
    Expr live = isOwner(layout);
    for (Value mask : op.getMasks())
      live = live & element(mask, point);
    return live;
  };
  Value chosen = variable("chosen", i32Type);
  auto append = [&](Expr turn) {
    set(Expr(b, i32Type, -1), chosen);
    auto numberOf = [&](Point &point) { return point.registers.back().value.to(i32Type); };
    forEach(layout, [&](Point &point) {
      Expr takes = turn ? isLive(point) & numberOf(point).equals(turn) : isLive(point);
      set(takes.select(numberOf(point), get(chosen)), chosen);
    });
    onlyIf(get(chosen) >= 0, [&] {
      SmallVector<Value> operands{scalars.lookup(op.getTensor())};
      for (Value value : op.getValues()) {
        if (!isa<tile::TileType>(value.getType())) {
          operands.push_back(scalar(value));
          continue;
        }
        Value word = variable("word", i64Type);
        set(Expr(b, i64Type, 0), word);
        forEach(layout, [&](Point &point) {
          set(numberOf(point).equals(get(chosen)).select(element(value, point), get(word)), word);
        });
        operands.push_back(get(word));
      }
      int64_t capacity = constantOf(Kernel::shape(op.getTensor()).getSizes()[0]).value_or(0);
      call(llvm::formatv("log_record<{0}, {1}>", fails, capacity).str(), {}, operands);
    });
  };
  if (fails || !layout) {
    append({});
  } else {
    auto loop = scf::ForOp::create(b, Value(Expr(b, i32Type, 0)),
                                   Value(Expr(b, i32Type, layout->numRegisters())),
                                   Value(Expr(b, i32Type, 1)));
    OpBuilder::InsertionGuard guard(b);
    b.setInsertionPointToStart(loop.getBody());
    append(expr(loop.getInductionVar()));
  }
}

void Distributor::lower(block::AtomicOp op) {
  if (op.getKind() == tile::AtomicKind::Print || op.getKind() == tile::AtomicKind::Fail)
    return appendToLog(op);
  if (op.getKind() == tile::AtomicKind::Add && op->use_empty() && op.getOrder() == tile::Order::Relaxed &&
      op.getScope() == tile::Scope::Device && usesDescriptor(op.getTensor()) &&
      block::layoutOf(op.getType()) && tile::elementOf(op.getType()).isF32())
    return addThroughDescriptor(op);
  const Layout *layout = block::layoutOf(op.getType());
  Value fragment = op->use_empty() ? Value() : declareFor(op);
  bool isInferred = op.getOrder() == tile::Order::Inferred;
  auto fence = [&](StringRef name) {
    onlyIf(layout || isInferred ? Expr(b, boolType, 1) : isOwner(nullptr),
           [&] { call(name + spell(op.getScope()), {}, {}); });
  };
  bool isFlag = tile::isMarked(op.getTensor(), tile::kFlags);
  if (isInferred || tile::releases(op.getOrder()))
    fence("release_fence");
  forEach(layout, [&](Point &point) {
    Address address = locate(op.getTensor(), op.getIndices(), op.getMasks(), point, u64Type);
    address.mask = address.mask & isOwner(layout);
    SmallVector<Value> operands = reach(op.getTensor(), address, false);
    for (Value value : op.getValues())
      operands.push_back(element(value, point));
    if (isFlag || op.getKind() == tile::AtomicKind::Wait)
      operands.push_back(world());
    Value old = call((isFlag ? "flag_" : "global_atomic_") + stringifyEnum(op.getKind()) + spell(op.getScope()),
                     fragment ? tile::elementOf(op.getType()) : Type(), operands);
    if (fragment)
      set(old, fragment, indicesAt(point, fragment, layout));
  });
  if (isInferred || tile::acquires(op.getOrder()))
    fence("acquire_fence");
  if (fragment)
    bind(op, fragment);
}

void Distributor::lower(tile::FenceOp op) {
  onlyIf(isOwner(nullptr), [&] {
    if (tile::acquires(op.getOrder()))
      call("acquire_fence" + spell(op.getScope()), {}, {});
    if (tile::releases(op.getOrder()))
      call("release_fence" + spell(op.getScope()), {}, {});
  });
}

void Distributor::lower(block::MeetOp op) {
  SmallVector<Value> operands{world()};
  for (int word = 0; word < 2; ++word)
    operands.push_back(addArgument(u64Type, "duties" + Twine(word), "duties", {},
                                   NamedAttribute("dim", b.getI64IntegerAttr(word))));
  if (!op.getCloses())
    operands.push_back(call("workgroup_id", u32Type, {}, true));
  operands.append({lane, wave});
  call(Twine(!op.getCloses() ? "open_run" : "close_launch") +
           (op.getFenced() ? "<true>" : "<false>"),
       {}, operands);
}

} // namespace hkc
