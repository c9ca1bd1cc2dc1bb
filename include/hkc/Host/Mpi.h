// The processes that Open MPI's `mpirun` has started. Its library is opened on first use.

#ifndef HKC_HOST_MPI_H
#define HKC_HOST_MPI_H

#include "llvm/ADT/StringRef.h"
#include "llvm/Support/Error.h"

#include <memory>
#include <vector>

namespace hkc {

class Mpi {
public:
  /// How many processes `mpirun` has started, or 1.
  static int countProcesses();
  /// No later call waits longer than `seconds`.
  static llvm::Expected<std::unique_ptr<Mpi>> start(double seconds);
  ~Mpi();

  /// An `HkcExchange` and an `HkcAllToAll`, whose context is an `Mpi`.
  static int exchange(void *context, const void *own, void *all, size_t bytes);
  static int allToAll(void *context, const void *own, void *all, size_t bytes);
  /// Every rank's text, in order.
  llvm::Expected<std::vector<std::string>> gather(llvm::StringRef text);

  int rank = 0, ranks = 1;
  /// Among the processes on this host.
  int localRank = 0;

private:
  Mpi() = default;
  using Begin = int(const void *, int, void *, void *, int, void *, void *, void **);
  bool complete(Begin *begin, const void *own, void *all, int bytes);
  /// `own` holds `parts` runs of `bytes`.
  int inPieces(Begin *begin, const void *own, int parts, void *all, size_t bytes);

  double seconds = 0;
  bool isUsable = false;
  void *world = nullptr, *byteType = nullptr;
  Begin *beginGather = nullptr, *beginAllToAll = nullptr;
  int (*test)(void **, int *, void *) = nullptr;
  int (*finalize)() = nullptr;
};

} // namespace hkc

#endif
