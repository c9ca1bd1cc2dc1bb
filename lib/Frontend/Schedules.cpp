// Hands each schedule's settings to the kernels and programs that they are for.

#include "Generator.h"
#include "Lexer.h"

#include "hkc/Dialect/Tile/Ranks.h"

using namespace mlir;

namespace hkc::frontend {
namespace {

/// Whether a program's setting means anything to one of its kernels.
bool concerns(tile::SettingAttr setting, tile::KernelOp kernel) {
  StringRef directive = setting.getDirective();
  if ((directive == "tile" || directive == "waves") && !setting.getKey().empty())
    return llvm::any_of(kernel.getAxes().getAsRange<tile::AxisAttr>(), [&](tile::AxisAttr axis) {
      return axis.getName() == setting.getKey() && (directive == "waves" || axis.getSize() <= 0);
    });
  // A whole axis gives its name to the loops that are derived for it.
  if (directive == "loop" &&
      llvm::any_of(kernel.getAxes().getAsRange<tile::AxisAttr>(), [&](tile::AxisAttr axis) {
        return axis.getName() == setting.getSubject() && axis.getSize() < 0;
      }))
    return true;
  if (directive == "loop")
    return kernel
        .walk([&](Operation *op) {
          auto name = op->getAttrOfType<StringAttr>("tile.loop");
          return name && name == setting.getSubject() ? WalkResult::interrupt()
                                                      : WalkResult::advance();
        })
        .wasInterrupted();
  if (directive != "grid" && directive != "share")
    return true;
  auto grid = cast<tile::GridOp>(kernel.getRegion().front().back());
  if (directive == "share") {
    auto roles = grid->getAttrOfType<ArrayAttr>(tile::kRoleNames);
    return roles && llvm::is_contained(roles.getAsValueRange<StringAttr>(), setting.getKey());
  }
  ArrayAttr indices = grid.getNames();
  return llvm::all_of(setting.getOptions(), [&](NamedAttribute option) {
    return !isa<UnitAttr>(option.getValue()) || llvm::is_contained(indices, option.getName());
  });
}

/// Gathers settings, and appends them to their ops all at once.
class Distributor {
public:
  explicit Distributor(ModuleOp module) : symbols(module) {}

  /// With `overrides`, the settings also follow those of each `tile.when`, so that they still win.
  bool add(const Schedule &schedule, Operation *entry, bool overrides) {
    SetVector<tile::KernelOp> callees;
    entry->walk([&](tile::CallOp call) {
      if (auto kernel = symbols.lookup<tile::KernelOp>(call.getCallee()); !tile::isFill(kernel))
        callees.insert(kernel);
    });
    for (tile::SettingAttr setting : schedule.settings) {
      SmallVector<Operation *> takers;
      if (isa<tile::KernelOp>(entry) || setting.getDirective() == "launch")
        takers.push_back(entry);
      else
        llvm::copy_if(callees, std::back_inserter(takers),
                      [&](tile::KernelOp kernel) { return concerns(setting, kernel); });
      if (takers.empty())
        return Error(Diag::UnusedDirective, setting.getPosition(),
                     "none of the program's kernels has what this directive names");
      for (Operation *taker : takers) {
        added[taker].push_back(setting);
        for (auto when : taker->getRegion(0).getOps<tile::WhenOp>())
          if (overrides)
            added[when].push_back(setting);
      }
    }
    return true;
  }

  void commit() {
    for (auto &[op, settings] : added) {
      StringRef name = isa<tile::WhenOp>(op) ? "settings" : "schedule";
      ArrayAttr earlier = op->getAttrOfType<ArrayAttr>(name);
      settings.insert(settings.begin(), earlier.begin(), earlier.end());
      op->setAttr(name, ArrayAttr::get(op->getContext(), settings));
    }
  }

private:
  SymbolTable symbols;
  DenseMap<Operation *, SmallVector<Attribute>> added;
};

} // namespace

bool Generator::gatherSchedules(const Definition &main) {
  if (!parseScheduleText(options.schedule, library.sourceManager(), *builder.getContext(),
                         extraSchedules))
    return false;
  for (Schedule &schedule : extraSchedules.schedules) {
    auto found = Library::lookup(library.root(), schedule.entry.text);
    if (!schedule.entry)
      schedule.definition = &main;
    else if (found.size() == 1 && found[0]->isEntry())
      schedule.definition = found[0];
  }
  // A kernel's own schedules come before its program's.
  for (bool ofProgram : {false, true})
    for (const File *file : library.importOrder())
      for (const Schedule &schedule : file->schedules)
        if ((schedule.definition->kind == Definition::Kind::Program) == ofProgram)
          fileSchedules.push_back(&schedule);
  return true;
}

bool Generator::isFor(const Schedule &schedule, const Instance &instance) {
  if (instance.isWrapper)
    return false;
  return schedule.definition ? schedule.definition == instance.definition
                             : schedule.entry.text == instance.symbol;
}

bool Generator::generateConditions(const Instance &instance) {
  // The first condition that holds counts, so those that override come first.
  SmallVector<const Schedule *> schedules(llvm::make_pointer_range(extraSchedules.schedules));
  llvm::append_range(schedules, fileSchedules);
  for (const Schedule *schedule : schedules) {
    const Expr *expr = schedule->condition;
    if (!expr || !isFor(*schedule, instance))
      continue;
    if (!entry.isKernel)
      return error(Diag::Misplaced, expr->position, "only a kernel's schedule can have 'when'");
    Value condition = evaluateTest(*expr, "'when'");
    if (!condition || !keepOnHost(condition, expr->position, "'when'"))
      return false;
    for (StringRef target : schedule->targets) {
      SmallVector<Attribute> settings;
      llvm::copy_if(schedule->settings, std::back_inserter(settings),
                    [&](tile::SettingAttr setting) { return setting.getTarget() == target; });
      tile::WhenOp::create(builder, locate(expr->position), condition, oneLine(expr->text), target,
                           builder.getArrayAttr(settings));
    }
  }
  return true;
}

static Error unknownEntry(Name name) {
  return errorAt(Diag::UnknownName, name.position, "'{0}' does not name one kernel or program",
                 name.text);
}

bool Generator::attachSchedules() {
  Distributor distributor(*module);
  auto attach = [&](const Schedule &schedule, bool overrides) -> bool {
    bool isKnown = schedule.definition != nullptr;
    for (const Instance &instance : instances) {
      if (!isFor(schedule, instance))
        continue;
      isKnown = true;
      if (!schedule.condition && !distributor.add(schedule, instance.op, overrides))
        return false;
    }
    return isKnown ? true : unknownEntry(schedule.entry);
  };
  if (!llvm::all_of(fileSchedules, [&](const Schedule *s) { return attach(*s, false); }) ||
      !llvm::all_of(extraSchedules.schedules, [&](const Schedule &s) { return attach(s, true); }))
    return false;
  distributor.commit();
  return true;
}

static bool attachText(ModuleOp module, const File &text) {
  Distributor distributor(module);
  auto main = module->getAttrOfType<StringAttr>("tile.entry");
  for (const Schedule &schedule : text.schedules) {
    if (schedule.condition)
      return errorAt(Diag::Misplaced, schedule.condition->position,
                     "'when' needs the kernel's '.tile' source");
    StringRef name = schedule.entry || !main ? schedule.entry.text : main.getValue();
    // A program that has the name of a kernel only fills that kernel's tensors.
    bool isWrapped = llvm::any_of(module.getOps<tile::KernelOp>(), [&](tile::KernelOp kernel) {
      auto original = kernel->getAttrOfType<StringAttr>("tile.name");
      return original && original == name;
    });
    bool isKnown = false;
    for (Operation &op : *module.getBody()) {
      if (isa<tile::KernelOp>(op) ? tile::isFill(&op) : isWrapped || !isa<tile::ProgramOp>(op))
        continue;
      auto original = op.getAttrOfType<StringAttr>("tile.name");
      if (!name.empty() && SymbolTable::getSymbolName(&op) != name &&
          !(original && original == name))
        continue;
      isKnown = true;
      if (!distributor.add(schedule, &op, true))
        return false;
    }
    if (!isKnown)
      return unknownEntry({name, schedule.entry ? schedule.entry.position : Position{text.path}});
  }
  distributor.commit();
  return true;
}

} // namespace hkc::frontend

ArrayAttr hkc::parseSettings(StringRef text, MLIRContext &context) {
  llvm::SourceMgr sources;
  frontend::File file;
  if (!frontend::parseScheduleText(text, sources, context, file))
    return {};
  SmallVector<Attribute> settings;
  for (const frontend::Schedule &schedule : file.schedules)
    llvm::append_range(settings, schedule.settings);
  return ArrayAttr::get(&context, settings);
}

LogicalResult hkc::applySchedule(ModuleOp module, StringRef text, llvm::SourceMgr &sources) {
  frontend::File file;
  return success(succeeded(tile::verifyForm(module)) &&
                 frontend::parseScheduleText(text, sources, *module.getContext(), file) &&
                 frontend::attachText(module, file));
}
