// Checks a syntax tree and builds its IR, in one walk.
//
// The walk is an evaluator. Compile-time integers are constants that fold as they meet, a `fn` is
// inlined by evaluating its body in a new frame, and an `if` on a constant visits one branch. So a
// `fn` is checked for each call, with that call's types and axes.
//
// Variables never reach the IR. Each has a slot, and `slots` maps it to its current SSA value. An
// `if` or a loop compares the slots before and after its body, and carries those that changed.
// Jumps are slots too: `break` clears a flag, and what follows is guarded by it.
//
// Functions signal failure by an empty result, after reporting one error.

#ifndef HKC_FRONTEND_GENERATOR_H
#define HKC_FRONTEND_GENERATOR_H

#include "Item.h"
#include "Library.h"

#include "hkc/Frontend/Frontend.h"

#include "llvm/ADT/StringSet.h"

#include <map>
#include <set>

namespace hkc::frontend {

/// The names in an entry's shapes that are run-time sizes, in order of appearance.
std::vector<Name> sizesOf(const Definition &entry);

/// The names that every file can see.
llvm::SmallVector<llvm::StringRef> builtinNames();

class Generator {
public:
  Generator(const Library &library, const FrontendOptions &options);
  ~Generator();

  mlir::OwningOpRef<mlir::ModuleOp> generate(const Definition &entry);
  std::optional<Defines> inferDefines(const Definition &entry,
                                      const std::map<std::string, std::vector<int64_t>> &shapes);

  /// Told of each name as it is declared, with a variable's first value.
  std::function<void(Name, const Item &)> onDeclare;
  std::string describe(const Item &item);
  std::string describeAxes(llvm::ArrayRef<mlir::StringAttr> ids);

private:
  using Value = mlir::Value;
  using Values = llvm::SmallVector<mlir::Value>;
  using Slots = std::map<unsigned, Value>;
  using Action = llvm::function_ref<bool()>;

  struct Slot {
    enum class Kind : uint8_t { Variable, Flag, Result };
    Kind kind = Kind::Variable;
    Name name;
  };

  /// A value that a `return` under a run-time condition gives, or a filler on a path that has not
  /// returned. Its type is known only once all of them have been seen.
  struct ReturnSite {
    mlir::Operation *placeholder = nullptr;
    unsigned slot = 0;
    /// Empty for a filler. A typed value is read from the placeholder's operand.
    Item item;
  };

  /// One entry, constant or inlined call.
  struct Frame {
    const Definition *definition = nullptr;
    /// Null unless the definition was called.
    mlir::LocationAttr callSite;
    std::vector<llvm::StringMap<Item>> scopes;
    /// Flags. Any jump clears `live`; `return` clears `running` too.
    unsigned live = 0, running = 0;
    struct Loop {
      /// The flag that `break` and `return` clear.
      unsigned going = 0;
      bool hasBreak = false;
    };
    std::vector<Loop> loops;
    /// `regionDepth` and the number of axes when the frame began.
    size_t firstRegion = 0, firstAxis = 0;
    /// What an unconditional `return` gave.
    Item result;
    /// The slot after each of these holds its `wide`.
    std::optional<std::vector<unsigned>> resultSlots;
    std::vector<ReturnSite> returnSites;
  };

  /// The block of an isolated op, whose start holds each constant once.
  struct Top {
    mlir::Block *block = nullptr;
    std::map<std::pair<Format, Bits>, Value> constants;
    mlir::Operation *lastConstant = nullptr;
  };

  struct Call {
    Name name;
    std::vector<Item> axes, arguments;
    /// For each argument, its label and its source text, either of which may be empty.
    std::vector<Name> labels;
    std::vector<llvm::StringRef> texts;
    /// For each argument, its slot if it is the name of a variable.
    std::vector<std::optional<unsigned>> variables;
  };

  struct Range {
    Value lower, upper, step;
    /// Null for a scalar index.
    Axis *axis = nullptr;
    /// The IR's ranges only rise. One that falls is kept as the range of `-1 - index`.
    bool falls = false;
  };

  /// A block of a loop, with the slots as it begins and ends.
  struct LoopBlock {
    mlir::Block *block = nullptr;
    Slots entry, exit;
  };

  struct LoopPlan {
    /// `head` holds the test, and has no block in a loop that becomes an `scf.for`.
    LoopBlock head, body;
    Value condition;
    unsigned going = 0;
    /// For a `for`: its range, and the slot of its index.
    Range range;
    std::optional<unsigned> index;
    bool hasBreak = false, isEndless = false;
  };

  struct Instance {
    const Definition *definition = nullptr;
    Defines generics;
    std::string symbol;
    mlir::Operation *op = nullptr;
    /// Whether -D binds its integers and pins its sizes.
    bool isMain = false;
    /// Whether it is the program that gives a kernel's tensors their starting values, and calls it.
    bool isWrapper = false;
  };

  /// A shape's expression, and the extent that it must equal.
  struct Equation {
    const Expr *expr = nullptr;
    Value extent;
    /// The argument that has the extent.
    Position argument;
  };

  // Generator.cpp: names, frames and small pieces of IR.
  Frame &frame() { return frames.back(); }
  mlir::Location locate(Position position);
  template <typename... Args>
  Error error(Diag id, Position position, const char *format, const Args &...args) {
    return {id, locate(position), llvm::formatv(format, args...).str()};
  }
  Error wrongKind(const Item &item, llvm::StringRef wanted);
  bool step(Position position, size_t count = 1);
  /// Runs `action` in a new frame, which sees only its file's top-level names.
  bool inFrame(const Definition &definition, mlir::LocationAttr callSite, Action action);
  bool checkCanEnter(const Definition &definition, Position position);
  bool inScope(Action action);
  bool declare(Name name, Item item);
  const Item *findLocal(llvm::StringRef name);
  /// With `toCall`, local names that cannot be called are passed over.
  Item resolve(Name name, bool toCall = false);
  Item resolveGlobal(const File &from, Name name);
  unsigned addSlot(Slot::Kind kind, Value value, Name name = {});
  void dropSlotsFrom(size_t first);
  mlir::Type typeOf(Format format) { return tile::typeOf(format, builder.getContext()); }
  Value constant(Bits bits, Format format = Format::I64);
  Value truth(bool value) { return constant(value ? 1 : 0, Format::Bool); }
  Value map(Position position, tile::MapKind kind, mlir::ValueRange inputs, mlir::Type to = {});
  Value convert(Position position, Value value, Format to);
  Value broadcast(Position position, Value value, llvm::ArrayRef<mlir::StringAttr> axes);
  mlir::Block *newBlock();
  void setName(const Item &item, Name name);
  static void removeDeadOps(mlir::Block &block);

  // Arithmetic.cpp: numbers and their types.
  bool checkNumbers(llvm::ArrayRef<Item> items);
  /// An explicit conversion.
  Value cast(const Item &number, Format to);
  Value castLiteral(Position position, const Literal &literal, Format to);
  /// Like `cast`, but a literal must fit. With `modular` it may have the other signedness.
  Value adapt(const Item &number, Format to, bool modular = false);
  bool checkLiteral(Position position, const Literal &literal, Format to, bool modular);
  /// An implicit conversion, as on the way into `destination`. A `var` gives its declaration.
  Value coerce(const Item &item, Format to, const llvm::Twine &destination, Name declared = {});
  Value toValue(const Item &item);
  Value toCondition(const Item &item);
  Value toIndex(const Item &item, llvm::StringRef what);
  Value checkScalar(Value value, Position position, llvm::StringRef what);
  using Arithmetic = llvm::function_ref<Item(llvm::ArrayRef<Item> operands, bool wide)>;
  /// Applies `operation`, and again for the result's `wide`. `overflows` says that it would work in
  /// more bits inside an index.
  Item withWide(llvm::ArrayRef<Item> operands, bool wide, bool overflows, Arithmetic operation);
  /// Gives `result` a `wide` in `f64`, if it is an `f32` and no operand was one by choice.
  Item withDouble(Item result, llvm::ArrayRef<Item> operands,
                  llvm::function_ref<Item(llvm::ArrayRef<Item>)> operation);
  Item elementwise(Name op, tile::MapKind kind, llvm::ArrayRef<Item> operands, bool wide = false);
  Item compute(Name op, tile::MapKind kind, llvm::ArrayRef<Item> operands, bool wide);
  Item logic(Name op, tile::MapKind kind, llvm::ArrayRef<Item> operands, bool wide);
  Item foldLiterals(Name op, tile::MapKind kind, llvm::ArrayRef<Item> operands);
  Item binary(Name op, const Item &left, const Item &right, bool wide = false);
  Item unary(Name op, const Item &operand, bool wide);
  Item where(Position position, const Item &condition, llvm::ArrayRef<Item> choices);
  Item choose(Position position, const Item &condition, llvm::ArrayRef<Item> choices);

  // Expressions.cpp
  /// With `wide`, the expression is an index or a bound, and its operators work in 64 bits.
  Item evaluate(const Expr &expr, bool wide = false);
  Item evaluateUnplaced(const Expr &expr, bool wide);
  Item evaluateMember(const Expr &expr);
  Item evaluateSubscript(const Expr &expr);
  Item evaluateReindex(const Expr &expr, const Item &base);
  bool evaluateCoordinates(const Expr &expr, std::vector<Item> &axes, Values &coordinates);
  Value evaluateIndex(const Expr &expr, llvm::StringRef what);
  Value evaluateBound(const Expr &expr, llvm::StringRef what);
  std::optional<int64_t> evaluateConstant(const Expr &expr, llvm::StringRef what);
  /// The names of the run-time sizes that `value` is computed from.
  std::set<llvm::StringRef> sizesBehind(Value value);
  std::optional<Format> evaluateType(const Expr &expr);
  bool evaluateIndices(const Expr &access, const Item &tensor, Values &indices);
  bool checkReadable(const Item &tensor);
  bool checkWritable(const Item &tensor);
  bool checkInKernel(Position position, llvm::StringRef what);
  Item load(const Item &tensor, mlir::ValueRange indices);
  bool addAxisItem(const Item &axis, std::vector<Item> &axes);
  /// The axes of `value` that remain once `axes`, which it must have, are taken away.
  bool removeAxes(Position position, Value value, llvm::ArrayRef<Item> axes,
                  llvm::SmallVector<mlir::StringAttr> &remaining);
  mlir::ArrayAttr idsOf(llvm::ArrayRef<Item> axes);

  // Calls.cpp: users' functions.
  Item evaluateCall(const Expr &expr, bool wide);
  bool evaluateArguments(const Expr &expr, Call &call, bool wide = false);
  Item readVariable(Item item);
  Item invoke(const Item &callee, Call &call);
  /// The argument of each parameter, or an empty item where there is none.
  bool matchArguments(const Definition &callee, llvm::ArrayRef<Parameter> parameters,
                      const Call &call, std::vector<Item> &matched);
  Item inlineFunction(const Definition &callee, const Call &call);
  bool bindParameters(const Definition &callee, const Call &call, std::vector<Item> &arguments);
  bool generateReturn(const Stmt &stmt);
  Value addReturnSite(unsigned slot, const Item &item);
  llvm::SmallVector<const Axis *> axesUsedBy(const Item &item);
  /// Makes the sites of the slot after `slot` yield what they do more widely, if that can differ.
  bool widenResult(unsigned slot);
  /// Gives the return sites of `slot` their common type, which it returns.
  mlir::Type settleResult(unsigned slot);
  /// What the frame returns. Its ops are those after `before` in the current block.
  Item collectResults(mlir::Operation *before);
  Item callExtern(const Definition &callee, const Call &call);
  tile::ExternFnOp declareExtern(const Definition &callee);
  /// Fills `region` with a function on scalars.
  bool buildScalarFunction(mlir::Region &region, Position position, mlir::TypeRange inputs,
                           mlir::TypeRange results,
                           llvm::function_ref<Item(std::vector<Item>)> body);

  // Builtins.cpp
  friend llvm::SmallVector<llvm::StringRef> builtinNames();
  using Builtin = Item (Generator::*)(Call &);
  static const std::map<llvm::StringRef, Builtin> &builtins();
  Item resolveBuiltin(llvm::StringRef name);
  /// Checks the numbers of axes and of arguments, and that no label is left.
  bool checkCall(const Call &call, llvm::StringRef usage, size_t minAxes, size_t maxAxes,
                 size_t minArguments, size_t maxArguments);
  static Item takeLabelled(Call &call, llvm::StringRef label);
  Item callType(Format format, Call &call);
  Item callBitcast(const Expr &expr);

  Item callElementwise(Call &call);
  Item callWhere(Call &call);
  Item callReduce(Call &call);
  Item reduce(const Call &call, const Item &argument);
  Value narrowExtreme(Position position, Value value, Format to, bool isMax);
  Item callDot(Call &call);
  Item callSparse(Call &call);
  Item callScan(Call &call);
  Item scan(const Call &call, llvm::ArrayRef<Item> arguments, bool reverse);
  Item callTopK(Call &call);
  Item callExtreme(Call &call);
  Item callTypeOf(Call &call);
  Item callReport(Call &call);
  Item callMisplaced(Call &call);
  bool buildMessage(const Call &call, size_t first, std::string &text, Values &values);

  // Ranks.cpp: other ranks, orderings, flags and roles.
  bool namesFlags(const Expr &type);
  /// The type of a tensor's elements, which may be `flag`.
  std::optional<Format> evaluateElementType(const Expr &type);
  void markTensor(mlir::Operation *declaration, bool isSymmetric, const Expr &type);
  Value rankValue(Position position, bool isCount);
  Item callRank(Call &call);
  Item callOn(const Expr &expr);
  bool takeOrdering(llvm::ArrayRef<const Expr *> &arguments, tile::Order &order, tile::Scope &scope,
                    Position &scopePosition);
  Item callAtomic(const Expr &expr, Name name);
  Item callFence(const Expr &expr, Name name);
  std::optional<int64_t> evaluateShare(const Expr &expr);
  bool evaluateRoles(const Expr &expr, Range &range, llvm::SmallVector<int64_t> &shares);
  Item callBarrier(Call &call);
  Item callTogether(const Expr &expr, Name name);
  Item callImplements(Call &call);
  /// Once all entries are generated, passes the rank to those that need it.
  bool bindRanks();

  // Statements.cpp
  bool generateStatement(const Stmt &stmt);
  bool evaluateMany(const Expr &expr, size_t count, std::vector<Item> &items);
  bool generateDeclaration(const Stmt &stmt);
  bool generateAssignment(const Stmt &stmt);
  bool assignVariable(const Expr &target, Name op, Item item);
  bool assignElement(const Expr &target, Name op, Item item);
  bool checkNoExtraAxes(const Item &item, Value value, llvm::ArrayRef<mlir::StringAttr> allowed,
                        const llvm::Twine &destination);
  Axis *addAxis(Name name, int64_t size, Position sizePosition);
  Value sizeOf(const Axis &axis, Position position);
  /// The user's index for a value of the IR's range, and the reverse.
  Value indexAt(const Range &range, Value counter, Position position);
  bool bindIndex(Name name, const Range &range, Value index);
  bool generateAxis(const Stmt &stmt);
  bool evaluateRange(const Iteration &iteration, Range &range);

  // Scatter.cpp: assignment to some elements of a `var`.
  struct Scatter;
  bool assignPart(const Expr &target, Name op, const Item &item);
  Item scatterSum(Scatter scatter, Name op, const Item &old, const Item &item);
  Item scatterLast(Scatter scatter, const Item &old);
  Value findHits(const Scatter &scatter);
  /// How many of its positions to compare at once, for each source axis that cannot stay as it is.
  llvm::SmallVector<std::pair<const Axis *, int64_t>> planChunks(const Scatter &scatter);
  /// Passes `total` through `fold` for each chunk of the scatter.
  Value foldChunks(const Scatter &scatter, llvm::ArrayRef<std::pair<const Axis *, int64_t>> chunks,
                   Value total, llvm::function_ref<Value(const Scatter &, Value)> fold);

  // Control.cpp: conditions, loops and jumps.
  bool generateSequence(llvm::ArrayRef<const Stmt *> stmts);
  bool generateBlock(llvm::ArrayRef<const Stmt *> stmts);
  bool inRegion(mlir::Block *block, Position position, Action action);
  bool branch(Position position, Value condition, Action whenTrue, Action whenFalse);
  /// Gives the op, if one is needed.
  mlir::scf::IfOp mergeBranches(Position position, Value condition,
                                std::array<mlir::Block *, 2> blocks, std::array<Slots, 2> &exits);
  Value evaluateTest(const Expr &expr, llvm::StringRef what);
  bool generateIf(const Stmt &stmt);
  bool generateJump(const Stmt &stmt);
  bool generateLoop(const Stmt &stmt);
  bool buildLoopHead(const Stmt &stmt, LoopPlan &loop);
  bool buildLoopBody(const Stmt &stmt, LoopPlan &loop);
  void finishLoop(const Stmt &stmt, LoopPlan &loop);
  bool buildLoopBlock(LoopBlock &part, Position position, bool withFlags, Action action);
  void closeLoopBlock(LoopBlock &part, llvm::ArrayRef<unsigned> carried, Position position,
                      llvm::function_ref<void(mlir::ValueRange)> terminate);
  llvm::SmallVector<unsigned> findCarried(const LoopBlock &head, const LoopBlock &body);

  // Entries.cpp: kernels, their parameters and their grids.
  std::string uniqueSymbol(llvm::StringRef name);
  bool generateEntry(Instance &instance);
  bool bindGenerics(const Instance &instance);
  bool addParameters(const Instance &instance, llvm::SmallVector<mlir::Attribute> &parameters);
  bool addParameter(const Parameter &parameter, llvm::SmallVector<mlir::Attribute> &parameters);
  bool evaluateShape(Tensor &tensor, llvm::ArrayRef<const Expr *> shape);
  bool keepOnHost(Value value, Position position, llvm::StringRef what);
  bool generateKernelBody(const Definition &kernel);
  bool generateRequire(const Stmt &stmt);
  bool generateGrid(const Stmt &stmt);
  tile::GridOp createGrid(Position position, llvm::ArrayRef<Name> names,
                          llvm::ArrayRef<Range> ranges);
  bool checkSunk(mlir::Block &block);

  // Shapes.cpp: sizes and compile-time integers, from shapes.
  bool checkSolvable(const Definition &definition, llvm::ArrayRef<Name> sizes);
  bool solveFor(const Expr &expr, Name name, Value extent);
  /// Declares, in the current frame, each name of `definition` that the equations determine.
  bool solveShapes(const Definition &definition, llvm::ArrayRef<Equation> equations);
  /// The same, and gives the compile-time integers that remain their -D or their default.
  bool solveWithDefaults(const Definition &definition, llvm::ArrayRef<Equation> equations,
                         Defines &generics);

  // Programs.cpp
  bool generateTemp(const Stmt &stmt);
  Item callKernel(const Definition &kernel, const Expr &expr);
  bool checkTensorArguments(const Definition &kernel, llvm::ArrayRef<Item> arguments);
  bool bindKernelArguments(const Definition &kernel, std::vector<Item> &arguments, Values &inputs,
                           std::vector<Equation> &equations);
  /// Adds defaults and sizes to `inputs`, and checks the shapes that are known.
  bool completeKernelCall(const Definition &kernel, llvm::ArrayRef<Equation> equations,
                          Values &inputs);
  std::string instantiate(const Definition &kernel, const Defines &generics);

  // ProgramControl.cpp
  bool isInProgram() const;
  Item readElement(const Item &view);
  /// Branches on the condition of an `if` or a `while`.
  bool branchOnHost(const Stmt &stmt, Action whenTrue, Action whenFalse);
  bool checkHostBranch(mlir::scf::IfOp op, Position position);
  bool generateProgramLoop(const Stmt &stmt);

  // Views.cpp
  Item addView(const Item &base, Name name, Value value, llvm::ArrayRef<Value> shape);
  Item evaluateView(const Expr &expr, const Item &base);
  /// Gives the start, the count and the step along one dimension of a view.
  bool evaluateSlice(const Expr *index, Value extent, std::array<Value, 3> &slice);
  /// Checks a call on a tensor and some integers, and gives those.
  bool checkViewCall(const Call &call, llvm::StringRef usage, Values &numbers);
  Item callReshape(Call &call);
  Item callPermute(Call &call);

  // Fills.cpp: tensors that have a starting value.
  bool checkCanStart(const Expr &start, bool isSymmetric, const Expr &type);
  /// Calls a kernel that sets each element of `tensor`.
  bool fill(const Item &tensor, const Expr &start);
  /// Fills each parameter of `definition` that has a starting value. They are in the current frame.
  bool fillParameters(const Definition &definition);
  tile::KernelOp createFill(tile::TensorType type, mlir::Location location);
  bool generateWrapper(const Instance &instance);

  // Schedules.cpp
  bool gatherSchedules(const Definition &main);
  static bool isFor(const Schedule &schedule, const Instance &instance);
  /// Builds a `tile.when` for each schedule of `instance` that has a condition.
  bool generateConditions(const Instance &instance);
  bool attachSchedules();

  const Library &library;
  FrontendOptions options;
  mlir::OpBuilder builder;
  mlir::OwningOpRef<mlir::ModuleOp> module;
  /// Blocks that wait for their op.
  mlir::Region scratch;
  std::deque<Instance> instances;
  std::vector<const Schedule *> fileSchedules;
  /// Those of `options.schedule`.
  File extraSchedules;
  llvm::StringSet<> symbols, usedDefines;
  llvm::DenseMap<const Definition *, tile::ExternFnOp> externs;
  llvm::DenseMap<mlir::Type, tile::KernelOp> fills;
  /// While compile-time integers are inferred: the program's sizes that its kernels need as such.
  std::optional<std::set<llvm::StringRef>> sizesToPin;
  size_t steps = 0, visitDepth = 0, teams = 0;

  std::deque<Frame> frames;
  std::vector<Slot> slotInfo;
  Slots slots;
  Top top;
  size_t regionDepth = 0;
  /// The latest call of a user's function to have been evaluated.
  const Expr *lastInlined = nullptr;

  /// What belongs to the kernel or program being generated.
  struct Entry {
    bool isKernel = false;
    std::deque<Axis> axes;
    llvm::StringMap<Axis *> axisById;
    /// For each axis name, the last suffix tried in an id.
    llvm::StringMap<unsigned> suffixes;
    std::deque<Tensor> tensors;
    llvm::DenseSet<Value> sizes;
    /// Ops that the launch evaluates. All others sink into the grid.
    llvm::DenseSet<mlir::Operation *> hostOps;
    /// Set while statements are generated that come before a `grid`.
    bool isBeforeGrid = false;
    /// Variables with lower slots were declared before the grid.
    size_t firstGridSlot = 0;
    /// Set while a program's condition is evaluated, where a view of one element is its value.
    bool isInCondition = false;
    size_t reads = 0;
  } entry;
};

} // namespace hkc::frontend

#endif
