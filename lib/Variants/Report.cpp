// Prints `hkc compile --report`.

#include "hkc/Variants/Report.h"

#include "hkc/Fusion/Fuse.h"
#include "hkc/Target/Names.h"
#include "hkc/Target/Target.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"

using namespace llvm;
using namespace hkc;
using namespace hkc::driver;
using toolchain::LoopCounts;

namespace {

struct Count {
  const char *key, *amdLabel, *nvidiaLabel;
  int LoopCounts::*field;
};

/// A null label means that the target has no such thing, and an empty one is its matrix unit's
/// name.
constexpr Count counts[] = {
    {"instructions", "instructions", "PTX instructions", &LoopCounts::instructions},
    {"mfma", "", "matrix", &LoopCounts::matrix},
    {"valu", "VALU", "arithmetic", &LoopCounts::valu},
    {"salu", "SALU", nullptr, &LoopCounts::salu},
    {"lds_reads", "LDS reads", "shared reads", &LoopCounts::ldsReads},
    {"lds_writes", "LDS writes", "shared writes", &LoopCounts::ldsWrites},
    {"loads", "loads to registers", "loads to registers", &LoopCounts::loads},
    {"direct_loads", "direct-to-LDS loads", "asynchronous loads", &LoopCounts::directLoads},
    {"stores", "stores", "stores", &LoopCounts::stores},
    {"waits", "waits", "waits", &LoopCounts::waits},
    {"vmcnt0", "waits for vmcnt(0)", nullptr, &LoopCounts::drains},
    {"barriers", "barriers", "barriers", &LoopCounts::barriers},
    {"accumulator_moves", "accumulator moves", nullptr, &LoopCounts::accumulatorMoves},
    {"scratch", "scratch accesses", "local accesses", &LoopCounts::scratch}};

std::string describeBytes(int bytes) {
  constexpr int kibibyte = 1024;
  return bytes != 0 && bytes % kibibyte == 0 ? formatv("{0} KiB", bytes / kibibyte).str()
                                             : formatv("{0} bytes", bytes).str();
}

std::string describePlace(const LoopCounts &loop) {
  return loop.position.line == 0 ? loop.label
                                 : formatv("{0}:{1}", loop.position.file, loop.position.line).str();
}

void printLoops(ArrayRef<LoopCounts> loops, const Target &target, raw_ostream &out) {
  constexpr size_t mostColumns = 4;
  if (loops.empty())
    return;
  out << formatv("  {0,-22}", "each trip of");
  for (const LoopCounts &loop : loops.take_front(mostColumns))
    out << "  " << describePlace(loop);
  if (loops.size() > mostColumns)
    out << formatv("  ({0} more with --json)", loops.size() - mostColumns);
  out << '\n';
  for (const Count &count : counts) {
    const char *label = isAmd(target.name) ? count.amdLabel : count.nvidiaLabel;
    if (!label)
      continue;
    out << formatv("    {0,-20}", *label ? label : target.matrixAtoms.back().unit->name);
    for (const LoopCounts &loop : loops.take_front(mostColumns))
      out << format_decimal(loop.*count.field, describePlace(loop).size() + 2);
    out << '\n';
  }
}

} // namespace

bool driver::isInSource(tile::KernelOp kernel) {
  return !kernel || !(tile::isFill(kernel) || kernel->hasAttr(fusion::kFused));
}

std::string driver::sourceName(const Instance &instance, size_t kernel) {
  tile::KernelOp op = instance.kernels[kernel].op;
  auto name = op ? op->getAttrOfType<mlir::StringAttr>("tile.name") : nullptr;
  return name ? name.str() : instance.signatures.entries[kernel].name;
}

void driver::printReport(const Instance &instance, const CompiledVariant &compiled,
                         raw_ostream &out) {
  const LoweredKernel &lowered = compiled.lowered;
  const toolchain::Audit &audit = compiled.audit;
  bool amd = isAmd(instance.signatures.name);
  auto row = [&](StringRef label, const std::string &text) {
    out << formatv("  {0,-11}{1}\n", label, text);
  };

  const VariantChoice &choice = compiled.choice;
  StringRef condition = instance.kernels[choice.kernel].cases[choice.scheduleCase].text;
  out << formatv("{0} on {1}{2}{3}, {4} threads\n", sourceName(instance, choice.kernel),
                 instance.signatures.name, condition.empty() ? "" : " when ", condition,
                 lowered.threads);
  StringRef label = "schedule";
  for (StringRef line : split(StringRef(lowered.schedule).trim(), '\n'))
    row(std::exchange(label, ""), line.trim().str());
  if (compiled.variant.task) {
    row("task", compiled.variant.task->pointsAtOnce > 1 ? "a point on each wave"
                                                        : "a point on each workgroup");
  } else if (amd) {
    row("registers",
        formatv("{0} VGPRs, {1} AGPRs, {2} SGPRs", audit.vgprs, audit.agprs, audit.sgprs));
    row("spills", formatv("{0} VGPRs, {1} SGPRs, {2} of scratch for each lane", audit.vgprSpills,
                          audit.sgprSpills, describeBytes(audit.scratchBytes)));
    row("occupancy", formatv("{0} waves on each SIMD", audit.occupancy));
  } else if (audit.hasRegisters) {
    row("registers", formatv("{0} at launch, by ptxas", audit.vgprs));
    row("spills", formatv("{0} registers, {1} of stack", audit.vgprSpills,
                          describeBytes(audit.scratchBytes)));
  } else {
    row("registers", "assigned when the driver loads the PTX; put ptxas on PATH to see them");
  }
  row(amd ? "LDS" : "shared", describeBytes(lowered.sharedBytes));
  for (const LoweredKernel::Buffer &buffer : lowered.buffers)
    row("",
        formatv("  {0}: {1} x {2}", buffer.name, buffer.slots, describeBytes(buffer.slotBytes)));
  printLoops(audit.loops, *findTarget(instance.signatures.name), out);
}

json::Object driver::reportAsJson(const Instance &instance, const CompiledVariant &compiled) {
  const LoweredKernel &lowered = compiled.lowered;
  const toolchain::Audit &audit = compiled.audit;
  json::Array buffers, loops;
  for (const LoweredKernel::Buffer &buffer : lowered.buffers)
    buffers.push_back(json::Object{
        {"name", buffer.name}, {"slots", buffer.slots}, {"slot_bytes", buffer.slotBytes}});
  for (const LoopCounts &loop : audit.loops) {
    json::Object object{{"label", loop.label},
                        {"file", json::isUTF8(loop.position.file) ? loop.position.file : ""},
                        {"line", loop.position.line}};
    for (const Count &count : counts)
      object[count.key] = loop.*count.field;
    loops.push_back(std::move(object));
  }
  json::Object tileSizes;
  for (const auto &[axis, size] : lowered.tileSizes)
    tileSizes[axis] = size;
  auto known = [&](int value) { return audit.hasRegisters ? json::Value(value) : nullptr; };
  const VariantChoice &choice = compiled.choice;
  return json::Object{{"kernel", sourceName(instance, choice.kernel)},
                      {"target", instance.signatures.name},
                      {"when", instance.kernels[choice.kernel].cases[choice.scheduleCase].text},
                      {"threads", lowered.threads},
                      {"schedule", lowered.schedule},
                      {"tile_sizes", std::move(tileSizes)},
                      {"vgprs", known(audit.vgprs)},
                      {"agprs", known(audit.agprs)},
                      {"sgprs", known(audit.sgprs)},
                      {"vgpr_spills", known(audit.vgprSpills)},
                      {"sgpr_spills", known(audit.sgprSpills)},
                      {"scratch_bytes", known(audit.scratchBytes)},
                      {"occupancy", audit.occupancy ? json::Value(audit.occupancy) : nullptr},
                      {"lds_bytes", lowered.sharedBytes},
                      {"buffers", std::move(buffers)},
                      {"loops", std::move(loops)}};
}
