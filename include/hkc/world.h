/* Several GPUs: a symmetric heap, and launches on every rank. docs/distributed.md is the manual.
 *
 * An HkcWorld is one rank's view. Every rank must make the same calls in the same order, and a
 * rank's launches must follow one another, as they do in one stream. */

#ifndef HKC_WORLD_H
#define HKC_WORLD_H

/* NOLINTBEGIN(modernize-*): this is C. */

#include "hkc/runtime.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct HkcWorld HkcWorld;

/* An all-gather among the ranks, as MPI_Allgather: `all` receives `bytes` from each, in order of
 * rank. It returns 0, or anything else if it failed or ran out of time. */
typedef int (*HkcExchange)(void *context, const void *own, void *all, size_t bytes);

/* The same for an all-to-all, as MPI_Alltoall: `own` holds `bytes` for each rank, and `all`
 * receives `bytes` from each. */
typedef HkcExchange HkcAllToAll;

/* A field that is 0 takes its default, and so does a NULL pointer to the whole. */
typedef struct HkcWorldOptions {
  /* For symmetric tensors and temps: 256 MiB. Flags have a sixteenth as much again. */
  size_t heapBytes;
  /* How long a kernel may wait: the seconds in HKC_TIMEOUT, or 60. */
  double timeoutSeconds;
} HkcWorldOptions;

/* One rank in each process. `exchange` and `context` must last as long as the world. */
HkcStatus hkcWorldCreate(HkcDevice *device, int32_t rank, int32_t ranks, HkcExchange exchange,
                         void *context, const HkcWorldOptions *options, HkcWorld **world);
/* All ranks in this process: `worlds[i]` is on `devices[i]`. Several may share a device. */
HkcStatus hkcWorldCreateLocal(HkcDevice *const *devices, int32_t ranks,
                              const HkcWorldOptions *options, HkcWorld **worlds);
/* Between hosts, collectives use NCCL or RCCL. Without those they need this, which gets the
 * exchange's context. */
void hkcWorldSetAllToAll(HkcWorld *world, HkcAllToAll allToAll);
/* A world of the ranks on this host, which share memory. Every host must have as many, and make the
 * same calls in its own. Destroy it before `world`. */
HkcStatus hkcWorldCreateOnHost(HkcWorld *world, const HkcWorldOptions *options, HkcWorld **onHost);
/* Waits for the device, and for ranks in other processes, which may still use this one's heap. */
void hkcWorldDestroy(HkcWorld *world);

int32_t hkcWorldRank(const HkcWorld *world);
int32_t hkcWorldRanks(const HkcWorld *world);
/* 0 if the ranks are on several hosts. */
int32_t hkcWorldSharesMemory(const HkcWorld *world);
/* What carries its collectives: "shared memory", "NCCL", "RCCL" or "exchange". */
const char *hkcWorldEngine(const HkcWorld *world);
/* A stream of this rank's own, which does not wait for the default stream. Ranks in one process
 * must launch in different streams, and in these if they share an AMD GPU. */
HkcStream hkcWorldStream(const HkcWorld *world);

/* Memory for a symmetric tensor, aligned to 1024 bytes. Free it only after its last run has ended.
 */
HkcStatus hkcWorldAllocate(HkcWorld *world, size_t bytes, void **memory);
HkcStatus hkcWorldFree(HkcWorld *world, void *memory);
/* The address by which this rank's kernels reach the same place in another rank's heap. */
HkcStatus hkcWorldTranslate(const HkcWorld *world, const void *memory, int32_t rank, void **remote);
/* The heap that a launch on this many ranks needs, with its symmetric arguments. */
HkcStatus hkcWorldHeapBytes(const HkcKernel *kernel, int32_t ranks, const HkcArgument *arguments,
                            size_t count, size_t *bytes);

/* hkcLaunch and hkcSynchronize for a rank. If a rank is late or disagrees, the kernels of the
 * others give up, which this and every later call explain with HKC_ERROR_RANKS. */
HkcStatus hkcWorldLaunch(HkcWorld *world, HkcKernel *kernel, const HkcArgument *arguments,
                         size_t count, HkcStream stream);
HkcStatus hkcWorldSynchronize(HkcWorld *world, HkcStream stream);
/* hkcRunOnHostMemory for a rank; symmetric tensors are copied through the heap. It waits for the
 * other ranks, so those in one process need a thread each. */
HkcStatus hkcWorldRunOnHostMemory(HkcWorld *world, HkcKernel *kernel, const HkcArgument *arguments,
                                  size_t count);

#ifdef __cplusplus
}
#endif

/* NOLINTEND(modernize-*) */

#endif
