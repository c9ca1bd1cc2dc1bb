// `hkc run` on several ranks: one in each of mpirun's processes, or all in this one.
//
// The ranks go through each stage together, and learn of each other's failures in between. So all
// end with a message, and none writes a file unless all can.

#include "hkc/Bundle/World.h"
#include "hkc/Host/Errors.h"
#include "hkc/Host/Worlds.h"
#include "hkc/Run/Reference.h"
#include "hkc/Run/Run.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"

#include <deque>
#include <thread>

using namespace llvm;
using namespace hkc;
using namespace hkc::driver;

namespace {

struct Rank {
  int number = 0;
  HkcDevice *device = nullptr;
  /// Nothing for a bundle.
  std::optional<Problem> problem;
  CompiledBundle code;
  std::optional<Arguments> arguments, expected;
  /// For a second run, which tells unwritten elements from those that were given poison's value.
  std::optional<Arguments> again;
  std::optional<LoadedKernel> kernel;
};

class Runner {
public:
  Runner(const RunRequest &request, Mpi *mpi, double seconds)
      : request(request), mpi(mpi), seconds(seconds), count(mpi ? mpi->ranks : request.ranks),
        ranks(mpi ? 1 : count) {
    for (auto [index, rank] : enumerate(ranks))
      rank.number = mpi ? mpi->rank : int(index);
  }

  Error run() {
    HKC_RETURN_IF_ERROR(onEachRank([&](Rank &rank) { return read(rank); }));
    HKC_RETURN_IF_ERROR(compareShapes());
    HKC_RETURN_IF_ERROR(together(claimAllFiles()));
    HKC_RETURN_IF_ERROR(onEachRank([&](Rank &rank) { return prepare(rank); }));
    if (request.check || isReference())
      HKC_RETURN_IF_ERROR(together(interpret()));
    if (!isReference())
      HKC_RETURN_IF_ERROR(together(launch(arguments)));
    if (ranks.front().number == 0)
      outs() << formatv("ran {0} on {1} ranks, the first on {2}\n",
                        arguments(ranks[0]).entry().name, count,
                        isReference() ? "ref (the interpreter)" : describeDevice(ranks[0].device));
    outs().flush();
    if (!request.check && !isReference())
      HKC_RETURN_IF_ERROR(together(warnOfUnwritten()));
    HKC_RETURN_IF_ERROR(onEachRank([&](Rank &rank) { return check(rank); }));
    if (request.check && ranks.front().number == 0)
      outs() << (isReference() ? checkedOnReference
                               : "check passed: on every rank, every element agrees with ref\n");
    // In turn, since several may add a tensor to one file.
    for (int turn = 0; turn < count; ++turn)
      HKC_RETURN_IF_ERROR(onEachRank([&](Rank &rank) {
        return rank.number == turn ? arguments(rank).writeOutputs() : Error::success();
      }));
    return Error::success();
  }

private:
  bool isReference() const { return request.device == "ref"; }
  static Arguments &arguments(Rank &rank) {
    // NOLINTNEXTLINE(bugprone-unchecked-optional-access): `read` has set one.
    return rank.problem ? rank.problem->arguments : *rank.arguments;
  }

  /// Fails in every process if it has in any.
  Error together(Error own) {
    if (!mpi)
      return own;
    bool hasFailed = bool(own);
    Expected<std::vector<std::string>> all = mpi->gather(hasFailed ? "failed" : "");
    if (hasFailed) {
      consumeError(all.takeError());
      return own;
    }
    HKC_RETURN_IF_ERROR(all.takeError());
    if (auto other = find(*all, "failed"); other != all->end())
      return fault(
          formatv("rank {0} stops, since rank {1} has failed", mpi->rank, other - all->begin()));
    return Error::success();
  }

  Error onEachRank(function_ref<Error(Rank &)> work) {
    for (Rank &rank : ranks)
      if (Error error = work(rank))
        return together(std::move(error));
    return together(Error::success());
  }

  Error read(Rank &rank) {
    if (!isReference())
      HKC_RETURN_IF_ERROR(openDeviceOfRank(request.device, mpi ? mpi->localRank : rank.number)
                              .moveInto(rank.device));
    Assignments assignments = assignmentsOfRank(request.assignments, rank.number, count);
    if (!StringRef(request.source.file).ends_with_insensitive(".hkb"))
      return loadProblem(request.source, assignments, hkcDeviceTarget(rank.device))
          .moveInto(rank.problem);
    HKC_RETURN_IF_ERROR(readBundleToRun(request).moveInto(rank.code));
    HKC_LET(entry, findEntry(rank.code.manifest, targetIn(rank.code.manifest, rank.device),
                             request.source.entry));
    return Arguments::bind(*entry, {assignments, request.source.defines, {}})
        .moveInto(rank.arguments);
  }

  Error compareShapes() {
    std::vector<std::string> texts;
    for (Rank &rank : ranks) {
      const bundle::Binding &binding = arguments(rank).binding();
      std::string &text = texts.emplace_back("runs '" + binding.entry->name + "'");
      for (auto [parameter, tensor] : zip(binding.entry->parameters, binding.tensors))
        if (parameter.isTensor() && !parameter.isProvided())
          text += formatv("\ngives '{0}' the shape {1}", parameter.name,
                          describeShape(ArrayRef(tensor.shape, tensor.rank)));
    }
    if (mpi)
      HKC_RETURN_IF_ERROR(mpi->gather(texts[0]).moveInto(texts));
    for (auto [number, text] : enumerate(texts))
      for (auto [first, own] : zip(to_vector(split(texts[0], '\n')), to_vector(split(text, '\n'))))
        if (first != own)
          return fault(
              formatv("the ranks disagree: rank 0 {0}, and rank {1} {2}", first, number, own));
    return Error::success();
  }

  /// Those of the other processes too. A name without the rank is rank 0's.
  Error claimAllFiles() {
    Assignments own = request.assignments;
    for (int number = 0; number < count; ++number) {
      HKC_RETURN_IF_ERROR(
          claimFiles(arguments(ranks[0]).entry(), assignmentsOfRank(own, number, count)));
      std::erase_if(own, [](const auto &one) { return !StringRef(one.second).contains("{rank}"); });
    }
    return Error::success();
  }

  Error prepare(Rank &rank) {
    for (auto [index, parameter] : enumerate(arguments(rank).entry().parameters)) {
      auto file = request.assignments.find(parameter.name);
      if (!parameter.isWritten() || file == request.assignments.end() ||
          StringRef(file->second).contains("{rank}"))
        continue;
      if (rank.number == 0)
        warn("only rank 0 writes '" + file->second +
             "'; put {rank} in its name for a file from each");
      else
        arguments(rank).dropOutput(index);
    }
    constexpr uint64_t seedsApart = 0x9E3779B97F4A7C15;
    HKC_RETURN_IF_ERROR(arguments(rank).fill(request.seed + rank.number * seedsApart));
    if (isReference())
      return Error::success();
    if (rank.problem)
      HKC_RETURN_IF_ERROR(
          compileFor(rank.problem->instance, arguments(rank).binding()).moveInto(rank.code));
    HKC_RETURN_IF_ERROR(request.check
                            ? arguments(rank).copy().moveInto(rank.expected)
                            : arguments(rank).copyOutputs(/*zeroed=*/true).moveInto(rank.again));
    return LoadedKernel::load(rank.code.bytes, rank.device,
                              rank.problem ? "" : request.source.entry)
        .moveInto(rank.kernel);
  }

  /// Under MPI, every process interprets all the ranks, on copies of their tensors.
  Error interpret() {
    std::vector<const Arguments *> all;
    for (Rank &rank : ranks)
      all.push_back(rank.expected ? &*rank.expected : &arguments(rank));
    std::deque<Arguments> others;
    if (const Arguments *own = all[0]; mpi) {
      all.assign(count, own);
      for (int peer = 0; peer < count; ++peer)
        if (peer != mpi->rank) {
          HKC_LET(copy, own->copy());
          all[peer] = &others.emplace_back(std::move(copy));
        }
      for (size_t index = 0; index < own->entry().parameters.size(); ++index) {
        if (!own->tensor(index))
          continue;
        HKC_LET(contents, mpi->gather({own->tensor(index)->bytes().data(),
                                       own->tensor(index)->bytes().size()}));
        for (auto [bytes, peer] : zip(contents, all))
          copy(bytes, peer->tensor(index)->bytes().begin());
      }
    }
    // NOLINTNEXTLINE(bugprone-unchecked-optional-access): a bundle has been refused.
    Error error =
        runReference(ranks[0].problem->instance, all,
                     {.compiled = isReference() ? nullptr : &ranks[0].code.manifest.targets.front(),
                      .maxSteps = request.maxSteps,
                      .quiet = !isReference() || ranks[0].number != 0,
                      .checks = request.check});
    if (error && request.check)
      return failCheck(std::move(error), request, all[0]->entry());
    return error;
  }

  Error warnOfUnwritten() {
    std::vector<std::string> found = {
        any_of(ranks, [](Rank &rank) { return arguments(rank).holdsPoison(); }) ? "poison" : ""};
    if (mpi)
      HKC_RETURN_IF_ERROR(mpi->gather(found[0]).moveInto(found));
    if (!is_contained(found, "poison"))
      return Error::success();
    auto again = [](Rank &rank) -> Arguments & { return *rank.again; };
    HKC_RETURN_IF_ERROR(silently([&] { return launch(again); }));
    for (Rank &rank : ranks)
      arguments(rank).warnOfUnwritten(again(rank));
    return Error::success();
  }

  Error launch(function_ref<Arguments &(Rank &)> argumentsOf) {
    // NOLINTBEGIN(bugprone-unchecked-optional-access): `prepare` has loaded each kernel.
    HkcWorldOptions options{.timeoutSeconds = seconds};
    ArrayRef<HkcArgument> first = arguments(ranks[0]).list();
    HKC_RETURN_IF_ERROR(toError(hkcWorldHeapBytes(ranks[0].kernel->handle(), count, first.data(),
                                                  first.size(), &options.heapBytes)));
    HKC_LET(worlds, Worlds::create(map_to_vector(ranks, [](Rank &rank) { return rank.device; }),
                                   mpi, options));
    std::vector<std::string> failures(ranks.size());
    auto runRank = [&](size_t index) {
      ArrayRef<HkcArgument> list = argumentsOf(ranks[index]).list();
      if (hkcWorldRunOnHostMemory(worlds[index], ranks[index].kernel->handle(), list.data(),
                                  list.size()))
        failures[index] = formatv("on rank {0}: {1}", ranks[index].number, hkcLastError());
    };
    // NOLINTEND(bugprone-unchecked-optional-access)
    {
      std::vector<std::jthread> threads;
      for (size_t index = 1; index < ranks.size(); ++index)
        threads.emplace_back(runRank, index);
      runRank(0);
    }
    erase(failures, "");
    return failures.empty() ? Error::success() : fault(join(failures, "\n"));
  }

  Error check(Rank &rank) {
    if (!rank.expected || !rank.problem)
      return Error::success();
    Tolerance tolerance = toleranceOf(rank.problem->instance);
    tolerance.noise = request.tolerance.value_or(tolerance.noise);
    if (Error differences = arguments(rank).compareWith(*rank.expected, tolerance))
      return fault(formatv("check against ref failed on rank {0}: {1}", rank.number,
                           toString(std::move(differences))));
    return Error::success();
  }

  const RunRequest &request;
  Mpi *mpi;
  double seconds;
  int count;
  std::vector<Rank> ranks;
};

} // namespace

Error driver::runRanks(const RunRequest &request) {
  constexpr double defaultSeconds = 60;
  double seconds = request.timeout.value_or(defaultSeconds);
  if (const char *text = std::getenv("HKC_TIMEOUT"); !request.timeout && text && *text)
    if (!to_float(text, seconds) || !(seconds > 0))
      return usageError("HKC_TIMEOUT must be a positive number of seconds");
  if (Mpi::countProcesses() == 1) {
    // No other process could end a wait, so the simulator need not be patient.
    setenv("HKC_SIM_WAIT_SECONDS", "10", /*replace=*/0);
    return Runner(request, nullptr, seconds).run();
  }
  if (request.ranks != 1)
    return usageError("under mpirun each process is one rank; leave out --ranks");
  HKC_LET(mpi, Mpi::start(seconds));
  // mpirun ends all processes when the first fails, so each must speak before any can leave.
  if (Error error = Runner(request, mpi.get(), seconds).run()) {
    // In one write, so that the ranks' lines do not mingle.
    errs().SetBufferSize(1 << 16);
    exitStatus(std::move(error));
    errs().SetUnbuffered();
    return reported();
  }
  return Error::success();
}
