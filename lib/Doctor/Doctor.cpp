// Describes the machine, and checks and times some of the examples on its card.
//
// Each check is an `hkc run --check` in a process of its own, so that a crash or a hang costs one
// line of the report. The examples are compiled in, since a wheel has no others.

#include "hkc/Doctor/Doctor.h"

#include "hkc/Host/Device.h"
#include "hkc/Host/Errors.h"
#include "hkc/Host/Guard.h"
#include "hkc/Host/Tuning.h"
#include "hkc/Run/Reference.h"
#include "hkc/Toolchain/Ptxas.h"

#include "llvm/ADT/ScopeExit.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Config/llvm-config.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/Program.h"

#include <gnu/libc-version.h>
#include <sys/utsname.h>
#include <unistd.h>

using namespace llvm;
using namespace hkc;
using namespace hkc::driver;

namespace {

struct Check {
  StringRef name, source;
  /// The sizes to check, which end inside a tile, and those to time, if any.
  Defines small, large;
  /// Without it, the speed is that of reading or writing each argument once.
  double (*flops)(const Defines &sizes) = nullptr;
  StringRef schedule;
  int ranks = 1;
};

double productOf(const Defines &sizes, std::initializer_list<const char *> names) {
  double product = 1;
  for (const char *name : names)
    product *= double(sizes.at(name));
  return product;
}

constexpr StringLiteral transpose =
#include "examples/transpose.tile.inc"
    ;
constexpr StringLiteral rmsnorm =
#include "examples/rmsnorm.tile.inc"
    ;
constexpr StringLiteral softmax =
#include "examples/softmax.tile.inc"
    ;
constexpr StringLiteral gemm =
#include "examples/gemm.tile.inc"
    ;
constexpr StringLiteral gemmFp8 =
#include "examples/gemm_fp8.tile.inc"
    ;
constexpr StringLiteral attention =
#include "examples/attention.tile.inc"
    ;
constexpr StringLiteral splitK =
#include "examples/split_k.tile.inc"
    ;
constexpr StringLiteral allReduce =
#include "examples/distributed/all_reduce.tile.inc"
    ;

std::vector<Check> listChecks() {
  auto ofGemm = [](const Defines &sizes) { return 2 * productOf(sizes, {"M", "N", "K"}); };
  // Two GEMMs, over the causal half.
  auto ofAttention = [](const Defines &sizes) {
    return 2 * productOf(sizes, {"B", "H", "S", "S", "D"});
  };
  Defines rows{{"T", 37}, {"N", 1000}}, manyRows{{"T", 16384}, {"N", 4096}};
  Defines square{{"M", 300}, {"N", 272}, {"K", 208}}, cube{{"M", 4096}, {"N", 4096}, {"K", 4096}};
  Defines thin{{"M", 13}, {"N", 400}, {"K", 528}}, wide{{"M", 16}, {"N", 8192}, {"K", 8192}};
  return {{"transpose", transpose, {{"M", 203}, {"N", 77}}, {{"M", 8192}, {"N", 8192}}},
          {"rmsnorm", rmsnorm, rows, manyRows},
          {"softmax", softmax, rows, manyRows},
          {"gemm", gemm, square, cube, ofGemm},
          {"gemm_fp8", gemmFp8, square, cube, ofGemm},
          {"attention",
           attention,
           {{"B", 1}, {"S", 200}, {"H", 2}, {"HKV", 1}, {"D", 128}},
           {{"B", 1}, {"S", 8192}, {"H", 16}, {"HKV", 4}, {"D", 128}},
           ofAttention},
          {"split_k", splitK, thin, wide},
          {"persistent", splitK, thin, wide, nullptr, "launch = persistent"},
          {"two_ranks", allReduce, {{"T", 20}, {"N", 520}}, {}, nullptr, "", 2}};
}

Expected<std::vector<Check>> chooseChecks(ArrayRef<std::string> names) {
  std::vector<Check> all = listChecks();
  for (const std::string &name : names)
    if (none_of(all, [&](const Check &check) { return check.name == name; }))
      return usageError("there is no check '" + name + "'; the checks are " +
                        join(map_range(all, [](const Check &check) { return check.name; }), ", "));
  erase_if(all,
           [&](const Check &check) { return !names.empty() && !is_contained(names, check.name); });
  return all;
}

std::string describeSizes(const Defines &sizes) {
  auto describe = [](const auto &size) { return size.first + "=" + itostr(size.second); };
  return join(map_range(sizes, describe), " ");
}

class Doctor {
public:
  Doctor(const DoctorRequest &request, StringRef folder) : request(request), folder(folder) {}

  Error examine(ArrayRef<Check> checks) {
    say("hkc doctor's report\n");
    describeMachine();
    describeCards();
    Expected<HkcDevice *> opened = openDevice(request.device);
    if (!opened) {
      std::string reason = toString(opened.takeError());
      say("\nNothing was checked: " + reason + "\n");
      return fault(reason);
    }
    device = *opened;
    say("\nChecks against the interpreter, on " + describeDevice(device) + "\n");
    size_t failures = 0;
    for (const Check &check : checks) {
      HKC_LET(passed, run(check));
      failures += !passed;
    }
    say(formatv("\n{0} passed, {1} failed. {2}\n", checks.size() - failures, failures,
                isSimulator(device) ? "That is the simulator: no GPU was checked or timed."
                                    : "Times are medians, measured by the GPU's clock."));
    return failures ? fault(formatv("{0} of {1} checks failed", failures, checks.size()))
                    : Error::success();
  }

  std::string report;

private:
  void say(const Twine &text) {
    outs() << text;
    outs().flush();
    report += text.str();
  }
  void row(const Twine &name, const Twine &value) {
    say(formatv("  {0,-12}{1}\n", name.str(), value.str()));
  }

  void describeMachine() {
    utsname system{};
    uname(&system);
    say("\nMachine\n");
    row("hkc", Twine(hkcVersion()) + ", with LLVM " LLVM_VERSION_STRING);
    row("system", formatv("{0} {1}, {2}, glibc {3}", &system.sysname[0], &system.release[0],
                          &system.machine[0], gnu_get_libc_version()));
    row("ptxas", toolchain::findPtxas().value_or("none, so NVIDIA's driver compiles the PTX"));
    for (const char *node : {"/dev/kfd", "/dev/nvidiactl"})
      if (sys::fs::exists(node))
        row("device file", Twine(node) + (access(node, R_OK | W_OK) == 0
                                              ? ""
                                              : ", which this user may not open: join its group"));
    // By name, since others may hold secrets.
    for (const char *name :
         {"HKC_HIP_LIBRARY", "HKC_CUDA_LIBRARY", "HKC_CUDA_TARGET", "HKC_TIMEOUT", "ROCM_PATH",
          "HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES", "HSA_OVERRIDE_GFX_VERSION", "HSA_XNACK",
          "GPU_MAX_HW_QUEUES", "CUDA_VISIBLE_DEVICES", "CUDA_CACHE_DISABLE"})
      if (const char *value = std::getenv(name))
        row("variable", Twine(name) + "=" + value);
  }

  void describeCards() {
    say("\nGPUs\n");
    for (const char *kind : {"hip", "cuda"}) {
      int index = 0;
      for (HkcDevice *card = nullptr;
           hkcDeviceGet(formatv("{0}:{1}", kind, index).str().c_str(), &card) == HKC_OK; ++index) {
        if (index == 0)
          row("driver", hkcDeviceDriver(card));
        bool isKnown = !errorToBool(checkTarget(hkcDeviceTarget(card)));
        row(hkcDeviceName(card), Twine(hkcDeviceModel(card)) + ", " + hkcDeviceTarget(card) +
                                     (isKnown ? "" : ", which hkc does not compile for"));
      }
      if (index == 0)
        row(kind, hkcLastError());
    }
  }

  /// Runs hkc, and gives what it printed. A failure holds that, and how it ended.
  Expected<std::string> runChild(const std::vector<std::string> &words) const {
    std::string self = sys::fs::getMainExecutable(nullptr, nullptr), log = folder + "/log", ending;
    SmallVector<StringRef> line{self};
    append_range(line, words);
    (void)sys::fs::remove(log);
    int status = sys::ExecuteAndWait(self, line, std::nullopt, {StringRef(), log, log},
                                     request.timeoutSeconds, 0, &ending);
    HKC_LET(printed, readFile(log));
    std::string text = printed->getBuffer().trim().str();
    if (status == 0)
      return text;
    return fault(StringRef(text + "\n" + ending).trim());
  }

  /// Whether it passed.
  Expected<bool> run(const Check &check) {
    std::string file = (folder + "/" + check.name + ".tile").str();
    HKC_RETURN_IF_ERROR(writeFiles({{file, check.source.str()}}));
    std::string on = std::string("--device=") + hkcDeviceName(device);
    std::vector<std::string> words{"run", file, on, "--check", "--ranks=" + itostr(check.ranks)};
    for (const auto &[name, value] : check.small)
      words.push_back(formatv("-D{0}={1}", name, value));
    if (!check.schedule.empty())
      words.push_back("--schedule=" + check.schedule.str());
    auto fail = [&](const Twine &what, Error error) {
      row(check.name, "FAILED " + what);
      std::string text = toString(std::move(error));
      for (StringRef line : split(text, '\n'))
        say("      " + line + "\n");
      return false;
    };
    if (Error error = runChild(words).takeError())
      return fail("at " + describeSizes(check.small), std::move(error));
    if (isSimulator(device) || check.large.empty()) {
      row(check.name, "right");
      return true;
    }
    words = {"doctor", on, "--only=" + check.name.str(), "--time=" + file};
    if (request.quick)
      words.emplace_back("--quick");
    Expected<std::string> speed = runChild(words);
    if (!speed)
      return fail("while it was timed", speed.takeError());
    row(check.name, "right; " + StringRef(*speed).substr(speed->rfind('\n') + 1));
    return true;
  }

  const DoctorRequest &request;
  std::string folder;
  HkcDevice *device = nullptr;
};

} // namespace

Error driver::doctor(const DoctorRequest &request) {
  HKC_LET(checks, chooseChecks(request.only));
  HKC_RETURN_IF_ERROR(claimOutput({request.output, "the report"}, FileFormat::Report));
  SmallString<128> folder;
  if (std::error_code error = sys::fs::createUniqueDirectory("hkc-doctor", folder))
    return fault("cannot make a temporary folder: " + error.message() + "; set TMPDIR");
  scope_exit removal([&] { (void)sys::fs::remove_directories(folder); });

  Doctor doctor(request, folder);
  Error verdict = doctor.examine(checks);
  if (request.output == "-")
    return verdict;
  if (Error error = writeFiles({{request.output, doctor.report}}))
    return joinErrors(std::move(verdict), std::move(error));
  outs() << "This report is in " << request.output << ". Attach it to a bug report.\n";
  outs().flush();
  return verdict;
}

Error driver::timeForDoctor(const DoctorRequest &request, const std::string &file) {
  HKC_LET(checks, chooseChecks(request.only));
  const Check &check = checks.front();
  const Defines &sizes = request.quick ? check.small : check.large;
  HKC_LET(device, openDevice(request.device));
  HKC_LET(problem, loadProblem({.file = file, .defines = sizes, .schedule = check.schedule.str()},
                               {}, hkcDeviceTarget(device)));
  HKC_RETURN_IF_ERROR(problem.arguments.fill(0));
  HKC_LET(code, compileFor(problem.instance, problem.arguments.binding()));
  auto judge = createDeviceJudge(device, problem.arguments, toleranceOf(problem.instance));
  Contender only{.bundle = code.bytes};
  HKC_LET(seconds, judge->seconds(only, only, std::nullopt));

  double flops = check.flops ? check.flops(sizes) : 0, bytes = 0;
  for (size_t index = 0; index < problem.arguments.list().size(); ++index)
    if (const Tensor *tensor = problem.arguments.tensor(index))
      bytes += double(tensor->bytes().size());
  outs() << formatv("{0:F1} us, {1:F2} {2} at {3}\n", seconds * 1e6,
                    (check.flops ? flops : bytes) / seconds / 1e12,
                    check.flops ? "TFLOP/s" : "TB/s", describeSizes(sizes));
  return Error::success();
}
