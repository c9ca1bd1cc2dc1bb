// Calls Open MPI without linking it, and never waits for it without a limit.

#include "hkc/Host/Mpi.h"

#include "hkc/Host/Errors.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"

#include <cmath>
#include <csignal>
#include <dlfcn.h>
#include <thread>
#include <unistd.h>

using namespace llvm;
using namespace hkc;

/// Written by the signal handler, which can format nothing.
static std::array<char, 160> lateMessage, endedMessage;

static void endWithMessage(int signal) {
  const char *message = signal == SIGALRM ? lateMessage.data() : endedMessage.data();
  (void)!write(STDERR_FILENO, message, std::strlen(message));
  _exit(1);
}

static int readNumber(const char *variable, int fallback) {
  const char *text = std::getenv(variable);
  int number = 0;
  return text && to_integer(text, number) ? number : fallback;
}

/// Starting and ending take a while even when no rank is late.
static void setAlarm(double seconds) { alarm(unsigned(std::ceil(std::clamp(seconds, 10.0, 1e9)))); }

int Mpi::countProcesses() { return readNumber("OMPI_COMM_WORLD_SIZE", 1); }

Expected<std::unique_ptr<Mpi>> Mpi::start(double seconds) {
  std::unique_ptr<Mpi> mpi(new Mpi);
  mpi->seconds = seconds;
  mpi->ranks = countProcesses();
  mpi->rank = readNumber("OMPI_COMM_WORLD_RANK", 0);
  mpi->localRank = readNumber("OMPI_COMM_WORLD_LOCAL_RANK", mpi->rank);

  const char *chosen = std::getenv("HKC_MPI_LIBRARY");
  // Its plugins expect its symbols to be global.
  void *library = dlopen(chosen && *chosen ? chosen : "libmpi.so.40", RTLD_NOW | RTLD_GLOBAL);
  if (!library)
    return fault(Twine("cannot load Open MPI (") + dlerror() +
                 "); name its file in HKC_MPI_LIBRARY");
  auto find = [&]<typename Pointer>(const char *name, Pointer &pointer) {
    return (pointer = reinterpret_cast<Pointer>(dlsym(library, name))) != nullptr;
  };
  int (*initialize)(int *, char ***, int, int *) = nullptr;
  if (!find("MPI_Init_thread", initialize) || !find("MPI_Iallgather", mpi->beginGather) ||
      !find("MPI_Ialltoall", mpi->beginAllToAll) || !find("MPI_Test", mpi->test) ||
      !find("MPI_Finalize", mpi->finalize) || !find("ompi_mpi_comm_world", mpi->world) ||
      !find("ompi_mpi_byte", mpi->byteType))
    return fault("the MPI library is not Open MPI's");

  std::snprintf(lateMessage.data(), lateMessage.size(),
                "hkc: error: rank %d: not all ranks reached MPI's start or end in time\n",
                mpi->rank);
  std::snprintf(endedMessage.data(), endedMessage.size(),
                "hkc: error: rank %d: ended by mpirun, as it is when another rank dies\n",
                mpi->rank);
  std::signal(SIGALRM, endWithMessage);
  std::signal(SIGTERM, endWithMessage);
  constexpr int onlyMainThreadCalls = 1;
  int provided = 0;
  setAlarm(seconds);
  mpi->isUsable = initialize(nullptr, nullptr, onlyMainThreadCalls, &provided) == 0;
  alarm(0);
  if (!mpi->isUsable)
    return fault("cannot start MPI");
  return mpi;
}

Mpi::~Mpi() {
  if (!isUsable)
    return;
  setAlarm(seconds);
  finalize();
  alarm(0);
}

bool Mpi::complete(Begin *begin, const void *own, void *all, int bytes) {
  using Clock = std::chrono::steady_clock;
  void *request = nullptr;
  int isDone = 0;
  Clock::time_point start = Clock::now();
  isUsable = isUsable && begin(own, bytes, byteType, all, bytes, byteType, world, &request) == 0;
  while (isUsable && (isUsable = test(&request, &isDone, nullptr) == 0) && !isDone) {
    std::chrono::duration<double> waited = Clock::now() - start;
    isUsable = waited.count() < seconds;
    // A long wait should leave the cores to the ranks that it waits for.
    std::this_thread::sleep_for(
        std::min<std::chrono::duration<double>>(waited / 16, std::chrono::milliseconds(2)));
  }
  return isUsable;
}

int Mpi::inPieces(Begin *begin, const void *own, int parts, void *all, size_t bytes) {
  // MPI counts in 32 bits.
  constexpr size_t longestPiece = 16 << 20;
  if (bytes <= longestPiece)
    return complete(begin, own, all, int(bytes)) ? 0 : 1;
  std::vector<char> sent(longestPiece * parts), received(longestPiece * ranks);
  for (size_t done = 0, size = 0; done < bytes; done += size) {
    size = std::min(bytes - done, longestPiece);
    for (int part = 0; part < parts; ++part)
      std::memcpy(&sent[part * size], static_cast<const char *>(own) + part * bytes + done, size);
    if (!complete(begin, sent.data(), received.data(), int(size)))
      return 1;
    for (int peer = 0; peer < ranks; ++peer)
      std::memcpy(static_cast<char *>(all) + peer * bytes + done, &received[peer * size], size);
  }
  return 0;
}

int Mpi::exchange(void *context, const void *own, void *all, size_t bytes) {
  Mpi &mpi = *static_cast<Mpi *>(context);
  return mpi.inPieces(mpi.beginGather, own, 1, all, bytes);
}

int Mpi::allToAll(void *context, const void *own, void *all, size_t bytes) {
  Mpi &mpi = *static_cast<Mpi *>(context);
  return mpi.inPieces(mpi.beginAllToAll, own, mpi.ranks, all, bytes);
}

Expected<std::vector<std::string>> Mpi::gather(StringRef text) {
  auto late = [&] {
    return fault(formatv("waited {0} s for the other ranks: one has died, or is late; --timeout "
                         "sets the limit",
                         format("%g", seconds)));
  };
  size_t size = text.size();
  std::vector<size_t> sizes(ranks);
  if (exchange(this, &size, sizes.data(), sizeof(size)) != 0)
    return late();
  std::string own = text.str();
  own.resize(*max_element(sizes));
  std::string all(own.size() * ranks, 0);
  if (exchange(this, own.data(), all.data(), own.size()) != 0)
    return late();
  std::vector<std::string> texts;
  for (auto [peer, length] : enumerate(sizes))
    texts.push_back(all.substr(peer * own.size(), length));
  return texts;
}
