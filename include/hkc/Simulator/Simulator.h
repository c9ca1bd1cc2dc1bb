// What libhkc-sim.so exports beyond the HIP API. Functions that return int return a HIP error
// code, so 0 is success. docs/simulator.md describes the library.

#ifndef HKC_SIMULATOR_SIMULATOR_H
#define HKC_SIMULATOR_SIMULATOR_H

#include <stddef.h> // NOLINT(modernize-deprecated-headers): this header is C too.

#ifdef __cplusplus
extern "C" {
#endif

/// Chooses the chip that the calling thread sees, and loads modules for: one that HKC_SIM_CHIP
/// takes, or an architecture. An architecture's name keeps the thread's chip, or else
/// HKC_SIM_CHIP's, if that has the architecture. Modules and allocations stay valid, and a module
/// always runs on the chip it was loaded for.
int hkcSimSelectChip(const char *name);

/// Makes sure that there are at least this many devices, up to 64.
int hkcSimProvideDevices(int count);

/// Lets kernels access a range of host memory in place. Ranges may overlap or repeat, and each
/// registration needs its own hkcSimUnregisterHost.
int hkcSimRegisterHost(void *pointer, size_t bytes);
int hkcSimUnregisterHost(void *pointer);

/// From now on SIGINT fails the launches that are running, and then goes on to the process's own
/// handler. It is for hosts, such as Python, whose handler cannot end a call.
void hkcSimStopOnInterrupt(void);

/// Describes the fault behind the last error that this thread received from a load, a launch or a
/// synchronisation. Empty once a later load or launch has succeeded. Valid until the next call.
const char *hkcSimLastFault(void);

/// Profiles the calling thread's launches until hkcSimEndProfile. If `skipsArithmetic` is set they
/// run only what their addresses and branches need, and only a sample of their workgroups. They are
/// then not checked, and the memory that they would write is left undefined.
void hkcSimBeginProfile(int skipsArithmetic);
/// The same, skipping arithmetic, for ranks that one thread launches one after another: every wait
/// passes at once, and the profile gives the time that they would take together.
void hkcSimBeginRehearsal(void);
void hkcSimEndProfile(void);

/// For when the launches have ended. Nonzero if results that were skipped decide the addresses or
/// the branches of a launch. The profile is then emptied: restore the inputs and make the same
/// launches again, and those that compute such results will run in full.
int hkcSimRepeatProfile(void);
/// Nonzero if a launch that will run in full has read any of this memory.
int hkcSimProfileReads(const void *pointer, size_t bytes);

enum HkcSimProfileFormat { // NOLINT(performance-enum-size)
  HkcSimProfileJson,
  HkcSimProfileText,
  HkcSimProfileTrace, ///< The waves of one compute unit, for Perfetto.
};

/// Describes the launches that have finished since hkcSimBeginProfile; null outside a profile.
/// Valid until the next call. docs/profiling.md describes the formats.
const char *hkcSimGetProfile(enum HkcSimProfileFormat format);

#ifdef __cplusplus
}
#endif

#endif
