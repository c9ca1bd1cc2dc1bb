// Writes the kernel of a persistent program around its tasks' functions.

#include "Printer.h"

#include "llvm/ADT/StringExtras.h"

using namespace mlir;

namespace hkc {

/// A lambda of the point that calls `own`, one of `task`'s functions, with what the plan holds.
static FailureOr<std::string> callWithPlan(StringRef name, StringRef before, wave::KernelOp own,
                                           wave::KernelOp task) {
  std::string call = ("[&](u32 point) HK_INLINED {\n" + before + "      " + name + "(").str();
  for (auto [input, type] :
       llvm::zip(own.getInputs().getValue().drop_back(), own.getBody()->getArgumentTypes())) {
    size_t index = llvm::find(task.getInputs(), input) - task.getInputs().begin();
    if (index == task.getInputs().size())
      return own.emitError("a function of a task takes an argument that the task lacks");
    if (cast<wave::ArgumentAttr>(input).getKind() == wave::ArgumentKind::Page)
      call += " pages.start,";
    else
      call +=
          llvm::formatv("\n          argument<{0}>(stage, {1}),", spellParameter(own, type), index);
  }
  return call + " point);\n    }";
}

/// What the computing waves do for a stage of this task.
static std::string runStage(StringRef name, TaskFunctions task, bool isPaged) {
  std::optional<wave::TaskLevel> on = task.run.getTask();
  StringRef level = on == wave::TaskLevel::Seat   ? "ON_SEATS"
                    : on == wave::TaskLevel::Wave ? "ON_WAVES"
                    : task.isUneven               ? "ON_DEMAND"
                                                  : "ON_UNITS";
  StringRef passed = isPaged ? "arguments..., pages.start, point" : "arguments..., point";
  std::string enter = llvm::formatv("pages.enter({0});", task.pageBytes), start;
  if (task.producer)
    start = " " + enter;
  else if (task.prefetches)
    start = " begin_streaming();";
  if (task.start)
    start += llvm::formatv(" {0}_start({1});", name, passed);
  std::string run = llvm::formatv(R"([&](u32 point, auto... arguments) HK_INLINED {{
          {0}({1});{2}
        })",
                                  name, passed, task.producer ? "\n          pages.close();" : "");
  if (task.hasStreams && on == wave::TaskLevel::Workgroup)
    run = "with_common_input(stage, " + run + ")";
  std::string call =
      llvm::formatv(R"(    run_stage<{0}>(worker, stage,
        [&]({1}) HK_INLINED {{{2} },
        {3})",
                    level, task.start ? "u32 point, auto... arguments" : "auto...", start, run);
  for (auto [index, argument] :
       llvm::enumerate(task.run.getRegion().getArguments().drop_back(1 + isPaged)))
    call += llvm::formatv(",\n        argument<{0}>(stage, {1})",
                          spellParameter(task.run, argument.getType()), index);
  call += ");\n";
  if (!isPaged || task.producer)
    return call;
  return "    has_tasks = worker.turn < stage.tasks;\n    if (has_tasks)\n      " + enter + "\n" +
         call + "    if (has_tasks)\n      pages.close();\n";
}

/// A loop through the plan, which begins at the given depth of braces.
static std::string throughPlan(StringRef cases, size_t depth, StringRef first = {}) {
  std::string loop = llvm::formatv(R"(Stage next = stage_at(plan);
#pragma nounroll
for (u32 i = 0; i < stages; ++i) {{
  const Stage stage = next;
  next = stage_at(stage.record + stage.words);
{0}  switch (stage.task) {{
{1}  }
})",
                                   first, cases),
              text;
  for (StringRef line : llvm::split(loop, '\n'))
    text += std::string(2 * depth, ' ') + line.str() + "\n";
  return text;
}

FailureOr<Source> emitPersistent(wave::KernelOp frame, ArrayRef<TaskFunctions> tasks,
                                 bool byChiplets, StringRef preamble, ArrayRef<std::string> notes) {
  const Target *target = targetOf(frame);
  if (!target)
    return failure();
  Prelude prelude(*target);
  Source body{.symbol = symbolFor(frame.getSymName(), prelude)};
  Helpers helpers;
  auto define = [&](wave::KernelOp function, StringRef name) -> LogicalResult {
    if (!function.getTask())
      return function.emitError("a persistent kernel calls only what wave-make-task has made");
    FailureOr<Source> own = printFunction(function, prelude, name, helpers);
    if (failed(own))
      return failure();
    body.text += own->text + "\n";
    llvm::append_range(body.lines, own->lines);
    body.lines.push_back(function.getLoc());
    return success();
  };
  auto any = [&](wave::KernelOp TaskFunctions::*part) {
    return llvm::any_of(tasks, [&](const TaskFunctions &task) { return bool(task.*part); });
  };
  bool isPaged = any(&TaskFunctions::producer), prefetches = any(&TaskFunctions::prefetches);
  std::string cases, prefetcher, producer;
  bool hasRanks = false;
  for (auto [number, each] : llvm::enumerate(tasks)) {
    TaskFunctions task = each;
    std::string name = llvm::formatv("{0}_task{1}", identifierFor(task.run.getSymName()), number);
    if ((task.start && failed(define(task.start, name + "_start"))) ||
        failed(define(task.run, name)))
      return failure();
    auto addCase = [&](std::string &text, const Twine &statements) {
      text += ("  case " + Twine(number) + ":\n" + statements + "    break;\n").str();
    };
    auto lambdaFor = [&](wave::KernelOp own, const std::string &called,
                         StringRef before) -> FailureOr<std::string> {
      if (failed(define(own, called)))
        return failure();
      return callWithPlan(called, before, own, task.run);
    };
    if (task.prefetches) {
      FailureOr<std::string> call = lambdaFor(task.prefetches, name + "_prefetches", "");
      if (failed(call))
        return failure();
      addCase(prefetcher, "    prefetch_stage(turn, workgroups, stage, " + *call + ");\n");
    }
    FailureOr<std::string> call = std::string();
    if (task.producer &&
        failed(call = lambdaFor(task.producer, name + "_producer",
                                task.prefetches ? "      begin_streaming();\n" : "")))
      return failure();
    addCase(producer, "    produce_stage(pages, turn, workgroups, stage, " + Twine(task.pageBytes) +
                          (task.producer ? ", " : "") + *call + ");\n");
    addCase(cases, runStage(name, task, isPaged));
    for (auto input : task.run.getInputs().getAsRange<wave::ArgumentAttr>())
      hasRanks |= input.getKind() == wave::ArgumentKind::Duties;
  }
  auto waveOf = [](StringRef test, StringRef own, StringRef end) {
    return llvm::formatv(
               "  if ({0}()) {{\n    u32 turn = workgroup_id();\n{1}    return{2};\n  }\n", test,
               throughPlan(own, 2), end)
        .str();
  };
  std::string others = isPaged ? "  Pages pages;\n" : "";
  if (prefetches)
    others += waveOf("is_prefetcher",
                     prefetcher + "  default:\n    prefetch_stage(turn, workgroups, stage);\n",
                     " wait_for_copies<0>()");
  if (isPaged) {
    helpers.try_emplace("PlannedMap");
    others += waveOf("is_producer", producer, prefetches ? " begin_streaming()" : "") +
              "  [[maybe_unused]] bool has_tasks;\n";
  }
  StringRef ifIdle = llvm::any_of(tasks, std::mem_fn(&TaskFunctions::hasStreams))
                         ? "  prefetch_if_idle(worker, stage);\n"
                         : "";
  body.text += llvm::formatv(
      R"({0}
{1}(const u64 *plan, u32 *counters, u32 stages, u32 workgroups) {{
{2}  Worker<{3}{4}> worker(counters, workgroups);
{5}}
)",
      kernelHead(frame.getWorkgroup()), body.symbol, others,
      byChiplets ? "BY_CHIPLETS" : "ONE_DOMAIN", hasRanks ? ", /*Ranks=*/true" : "",
      throughPlan(cases, 1, ifIdle) + (prefetches && !isPaged ? "  begin_streaming();\n" : ""));
  body.lines.resize(llvm::count(body.text, '\n'), frame.getLoc());
  return enclose(frame.getWorkgroup(), prelude, helpers, body, preamble, notes);
}

} // namespace hkc
