// An op calls the function of its own name, unless the table here spells it otherwise.

#include "Calls.h"

#include "Expressions.h"

#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace hkc::wave;

namespace hkc {

/// `name<arguments...>`.
static std::string with(const Twine &name, auto... arguments) {
  return name.str() + "<" + llvm::join(std::array{llvm::formatv("{0}", arguments).str()...}, ", ") +
         ">";
}

static std::string pick(auto kind, std::initializer_list<const char *> spellings) {
  return spellings.begin()[size_t(kind)];
}

static std::string inScope(const Twine &name, Scope scope) {
  return name.str() + pick(scope, {"<HK_WORKGROUP_SCOPE>", "", "<HK_SYSTEM_SCOPE>"});
}

static std::string exchanging(const Twine &name, Exchange exchange) {
  return name.str() + pick(exchange, {"", "_matrices", "_transposed"});
}

static std::string spellRepack(RepackOp op) {
  StringRef name = stringifyEnum(op.getKind());
  if (op.getKind() == RepackKind::ConvertPair && op.getInputs().size() == 4)
    return "four_to_" + spellType(getElementTypeOrSelf(op.getType()));
  if (op.getKind() == RepackKind::ConvertPair)
    return with(name, spellType(getElementTypeOrSelf(op.getType())));
  if (op.getKind() == RepackKind::NibblePair)
    return with(name, getElementTypeOrSelf(op.getInputs()[0]).isUnsignedInteger() ? 0 : 8);
  if (op.getKind() == RepackKind::BitsAs)
    return with(name, spellType(op.getType()));
  return op.getKind() == RepackKind::PartOf ? with(name, lengthOf(op.getType())) : name.str();
}

using Table = DenseMap<TypeID, std::string (*)(Operation *)>;

#define HKC_ROW(Op, spelling)                                                                      \
  Table::value_type {                                                                              \
    TypeID::get<Op>(), [](Operation *any) {                                                        \
      [[maybe_unused]] auto op = cast<Op>(any);                                                    \
      return std::string(spelling);                                                                \
    }                                                                                              \
  }

std::string calleeOf(Operation *op) {
  static const Table table{
      HKC_ROW(tile::ExternOp, "::" + op.getCallee().str()),
      HKC_ROW(MathOp, stringifyEnum(op.getKind()).str() + (op.getUniform() ? "<UNIFORM>" : "")),
      HKC_ROW(RepackOp, spellRepack(op)),
      HKC_ROW(IdOp, stringifyEnum(op.getKind()).str() + "_id"),
      HKC_ROW(ShuffleXorOp, with("shuffle_xor", op.getMask())),
      HKC_ROW(AnyOp, op.getRarely() ? "rarely" : "in_any_lane"),
      HKC_ROW(ElectOp, op.getPublishes() ? "hand_to_engine" : "elect_lane"),
      HKC_ROW(PinOp, pick(op.getKind(), {"pin", "pin_accumulators", "pin_sparse_index"})),
      HKC_ROW(DisguiseOp, stringifyEnum(op.getKind())),
      HKC_ROW(HintOp, stringifyEnum(op.getKind())),

      HKC_ROW(AdvanceOp, "advanced"),
      HKC_ROW(LoadOp, with(op.getUnbranched() ? "unbranched_load" : "global_load",
                           spellType(op.getType()))),
      HKC_ROW(StoreOp, "global_store"),
      HKC_ROW(AtomicOp,
              inScope((op.getFlag() ? "flag_" : "global_atomic_") + stringifyEnum(op.getKind()),
                      op.getScope())),
      HKC_ROW(LogOp, with("log_record", op.getFails(), op.getCapacity())),
      HKC_ROW(BufferLoadOp,
              with(op.getStreams() ? "stream_load" : "buffer_load", spellType(op.getType()))),
      HKC_ROW(SharedBaseOp, with("shared_base", op.getOffset())),
      HKC_ROW(SharedReadOp,
              with(exchanging("shared_read", op.getExchange()),
                   spellType(getElementTypeOrSelf(op.getType())), lengthOf(op.getType()))),
      HKC_ROW(SharedWriteOp, exchanging("shared_write", op.getExchange())),
      HKC_ROW(CopyOp, op.getRecurs()    ? "copy_through_l1"
                      : op.getStreams() ? "stream_to_shared"
                                        : "copy_to_shared"),
      HKC_ROW(BufferCopyOp, op.getStreams() ? "stream_to_shared" : "copy_to_shared"),
      HKC_ROW(TmaLoadOp, op.getStreams() ? "box_stream" : "box_load"),
      HKC_ROW(TmaStoreOp, op.getAdds() ? "box_add" : "box_store"),

      HKC_ROW(MmaGroupOp, op.getCommits() ? "matrices_commit" : "matrices_begin"),
      HKC_ROW(MatrixDescriptorOp, with("matrix_descriptor", op.getRow(), op.getSlab())),
      HKC_ROW(InterleaveOp, with("read_ahead_of_products", op.getSteps())),

      HKC_ROW(WaitOp, with(pick(op.getCounter(),
                                {"wait_for_copies", "wait_for_box_stores", "matrices_wait"}),
                           op.getPending())),
      HKC_ROW(BarrierOp,
              pick(op.getKind(), {"barrier", "global_barrier", "wave_barrier",
                                  "wave_global_barrier", "barrier_with_producer", "begin_computing",
                                  "begin_loading", "begin_loading<true>", "open_page"})),
      HKC_ROW(TurnOp, op.getPasses() ? "pass_turn" : "wait_for_turn"),
      HKC_ROW(PublishOp, "publish_to_engines"),
      HKC_ROW(SetRegistersOp,
              with(op.getGrows() ? "grow_registers" : "shrink_registers", op.getCount())),
      HKC_ROW(RingInitOp, with("ring_initialise", op.getSlots(), op.getFillers())),
      HKC_ROW(RingEndOp, with("ring_end", op.getSlots())),
      HKC_ROW(RingWaitOp, op.getBytes() ? "ring_reserve" : "ring_wait"),
      HKC_ROW(FenceOp, inScope(stringifyEnum(op.getKind()) + "_fence", op.getScope())),
      HKC_ROW(MeetOp, with(op.getWorkgroup() ? "open_run" : "close_launch", op.getFenced())),
  };
  auto *spell = table.lookup(op->getName().getTypeID());
  return spell ? spell(op) : op->getName().stripDialect().str();
}

FailureOr<Helper> defineMatrixStep(Operation *op, const Target &target) {
  auto async = dyn_cast<AsyncMmaOp>(op);
  StringRef name = async ? async.getAtom() : cast<MmaOp>(op).getAtom();
  auto atom = llvm::find_if(target.matrixAtoms, [&](const MatrixAtom &each) {
    return each.name == name && each.readsShared() == bool(async);
  });
  if (atom == target.matrixAtoms.end())
    return op->emitOpError("has no atom '") << name << "' on " << target.name;
  if (!async)
    return atom->unit->define({&*atom});
  return atom->unit->define({&*atom, int64_t(async.getWidth()),
                             !isa<VectorType>(async.getOuter().getType()),
                             async.getOuterTransposed(), async.getInnerTransposed()});
}

} // namespace hkc
