/* The hkc runtime: loads bundles and launches their kernels through HIP or CUDA.
 *
 * Every function may be called from any thread. A function that fails returns a status other than
 * HKC_OK, leaves its outputs alone, and sets the calling thread's hkcLastError(). Link with
 * -lhkc-runtime; the GPU's own library is opened on first use. */

#ifndef HKC_RUNTIME_H
#define HKC_RUNTIME_H

/* NOLINTBEGIN(modernize-*,performance-enum-size): this is C. */

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef enum HkcStatus {
  HKC_OK = 0,
  HKC_ERROR_ARGUMENT = 1,   /* A wrong count, kind, type, address or value, or an overlap. */
  HKC_ERROR_SHAPE = 2,      /* Shapes disagree, a size is unknown, or a `require` fails. */
  HKC_ERROR_NO_VARIANT = 3, /* The arguments are valid, but suit none of the compiled variants. */
  HKC_ERROR_BUNDLE = 4,     /* The bundle is unreadable, damaged or from a later release. */
  HKC_ERROR_NOT_FOUND = 5,  /* The bundle has no such entry, or no code for the device. */
  HKC_ERROR_NO_DEVICE = 6,  /* No such device, or no library to drive it. */
  HKC_ERROR_DEVICE = 7,     /* HIP, CUDA or the simulator reported a failure. */
  HKC_ERROR_ASSERTION = 8,  /* An `assert` in the kernel failed. */
  HKC_ERROR_RANKS = 9,      /* Another rank is late, disagrees, or cannot be reached. */
  HKC_ERROR_COMPILE = 10    /* The compiler refuses the source or the options: hkc/compiler.h. */
} HkcStatus;

/* Describes the calling thread's last failure. Valid until its next one. */
const char *hkcLastError(void);
const char *hkcVersion(void);

/* ---- Arguments ---- */

/* Bundles store these numbers, so they never change. */
typedef enum HkcType {
  HKC_BOOL = 0,
  HKC_I4 = 1,
  HKC_U4 = 2,
  HKC_I8 = 3,
  HKC_U8 = 4,
  HKC_I16 = 5,
  HKC_U16 = 6,
  HKC_I32 = 7,
  HKC_U32 = 8,
  HKC_I64 = 9,
  HKC_U64 = 10,
  HKC_F16 = 11,
  HKC_BF16 = 12,
  HKC_F32 = 13,
  HKC_F64 = 14,
  HKC_F8E4M3 = 15,
  HKC_F8E5M2 = 16,
  HKC_F8E4M3FNUZ = 17,
  HKC_F8E5M2FNUZ = 18,
  HKC_F4E2M1 = 19,
  HKC_E8M0 = 20
} HkcType;

/* The type's name in the language, and its bits in memory. NULL and 0 if there is no such type. */
const char *hkcTypeName(int32_t type);
int32_t hkcTypeBits(int32_t type);

#define HKC_MAX_RANK 12

/* Shape and strides count elements, of 4-bit types too. Strides may be zero or negative. */
typedef struct HkcTensor {
  void *data; /* Element (0, ..., 0); for a 4-bit type, the low half of this byte. */
  int32_t type;
  int32_t rank;
  int64_t shape[HKC_MAX_RANK];
  int64_t strides[HKC_MAX_RANK];
} HkcTensor;

typedef enum HkcKind {
  HKC_ABSENT = 0, /* A scalar takes its default, and a size is solved from the shapes. */
  HKC_TENSOR = 1,
  HKC_INT = 2, /* For an integer parameter that can hold the value, or a float parameter. */
  HKC_UINT = 3,
  HKC_FLOAT = 4 /* For a float parameter; rounded to its type. */
} HkcKind;

/* Argument i is for parameter i. Arguments left off the end of the list are absent. */
typedef struct HkcArgument {
  int64_t kind;
  union {
    HkcTensor tensor;
    int64_t i;
    uint64_t u;
    double f;
  } as;
} HkcArgument;

/* A row-major tensor. */
HkcTensor hkcTensor(const void *data, int32_t type, int32_t rank, const int64_t *shape);
HkcArgument hkcTensorArgument(HkcTensor tensor);
HkcArgument hkcIntArgument(int64_t value);
HkcArgument hkcUintArgument(uint64_t value);
HkcArgument hkcFloatArgument(double value);

/* A hash of which arguments are absent, and of what a variant could assume of each tensor. Whoever
 * compiles on demand can key its kernels by this. It may differ among releases. */
uint64_t hkcClassify(const HkcArgument *arguments, size_t count);

/* ---- Devices ---- */

typedef struct HkcTarget {
  const char *name;    /* "gfx950" */
  const char *driver;  /* "hip" or "cuda" */
  int32_t isSimulated; /* There is a device "sim:NAME". */
  int32_t isDefault;   /* That device is "auto" where there is no card. */
  int32_t sharedBytes; /* The most shared memory that its code asks of a workgroup. */
} HkcTarget;

/* The targets whose code this runtime can launch; NULL past the last. */
const HkcTarget *hkcTarget(size_t index);

/* Devices last as long as the process, and one name always gives the same handle. */
typedef struct HkcDevice HkcDevice;
/* A hipStream_t or a CUstream. NULL is the default stream. */
typedef void *HkcStream;

/* `name` is "auto", "hip", "hip:N", "cuda", "cuda:N" or "sim:TARGET". */
HkcStatus hkcDeviceGet(const char *name, HkcDevice **device);
/* "cuda:0", "sm_90a" and "NVIDIA H200", for instance. */
const char *hkcDeviceName(const HkcDevice *device);
const char *hkcDeviceTarget(const HkcDevice *device);
/* The targets whose code the device runs, the best first; NULL past the last. */
const char *hkcDeviceRuns(const HkcDevice *device, size_t index);
const char *hkcDeviceModel(const HkcDevice *device);
/* The release and the file of the library that drives it. */
const char *hkcDeviceDriver(const HkcDevice *device);

/* Memory is aligned to 256 bytes. No bytes give NULL. Copies are complete on return. */
HkcStatus hkcAllocate(HkcDevice *device, size_t bytes, void **memory);
HkcStatus hkcFree(HkcDevice *device, void *memory);
HkcStatus hkcCopyToDevice(HkcDevice *device, void *to, const void *from, size_t bytes);
HkcStatus hkcCopyToHost(HkcDevice *device, void *to, const void *from, size_t bytes);
/* Once a kernel's wait has reached its time limit, this fails, as do launches and hkcCopyToHost. */
HkcStatus hkcSynchronize(HkcDevice *device, HkcStream stream);

/* ---- Bundles ---- */

typedef struct HkcBundle HkcBundle;

HkcStatus hkcBundleOpen(const char *path, HkcBundle **bundle);
/* Keeps no reference to `data`. */
HkcStatus hkcBundleLoad(const void *data, size_t bytes, HkcBundle **bundle);
/* Kernels taken from the bundle stay valid. */
void hkcBundleRelease(HkcBundle *bundle);
/* The names of the targets, and of the kernels and programs; NULL past the last. */
const char *hkcBundleTarget(const HkcBundle *bundle, size_t index);
const char *hkcBundleEntry(const HkcBundle *bundle, size_t index);

/* ---- Kernels and programs ---- */

typedef struct HkcKernel HkcKernel;

/* `name` may be NULL where the bundle has one program, or no program and one kernel. With a NULL
 * `device` the kernel, that of the bundle's first target, can be inspected but not launched. */
HkcStatus hkcKernelGet(HkcBundle *bundle, HkcDevice *device, const char *name, HkcKernel **kernel);
/* For a bundle that is constant data of the program. The same arguments always give the same
 * kernel, which lasts as long as the process and must not be released. */
HkcStatus hkcKernelGetEmbedded(const void *data, size_t bytes, HkcDevice *device, const char *name,
                               HkcKernel **kernel);
/* Waits for the device if the kernel was launched. No graph that captured it may run afterwards. */
void hkcKernelRelease(HkcKernel *kernel);
const char *hkcKernelName(const HkcKernel *kernel);

typedef enum HkcRole {
  HKC_ROLE_IN = 0,
  HKC_ROLE_OUT = 1,
  HKC_ROLE_INOUT = 2,
  HKC_ROLE_SCALAR = 3,
  HKC_ROLE_SIZE = 4,
  HKC_ROLE_TEMP = 5, /* The runtime provides these two: their arguments are absent. */
  HKC_ROLE_LOG = 6
} HkcRole;

typedef struct HkcParameter {
  const char *name;
  const char *declaration; /* "out C: bf16[M, N]" */
  int32_t role;
  int32_t type;
  int32_t rank;
  int32_t hasDefault;
} HkcParameter;

/* NULL past the last parameter. Valid as long as the kernel. */
const HkcParameter *hkcKernelParameter(const HkcKernel *kernel, size_t index);

/* Checks types, shapes and `require`s, and fills in the absent ones among `arguments`: a tensor as
 * row-major with NULL data, a scalar or size with its value. It does not look at addresses. */
HkcStatus hkcInfer(const HkcKernel *kernel, HkcArgument *arguments, size_t count);

/* Checks the arguments, picks variants and queues the launches. If a check fails, nothing runs.
 * Temps are allocated and freed in stream order. A kernel that prints or asserts waits for the
 * stream, unless that is being captured; then its messages are dropped. */
HkcStatus hkcLaunch(HkcKernel *kernel, const HkcArgument *arguments, size_t count,
                    HkcStream stream);

/* The same, with the temps in the caller's device memory, which is aligned to 256 bytes. A kernel
 * has temps where a loop of it is split. Unless `hkcUsesWorkspace`, no launch has any. */
int hkcUsesWorkspace(const HkcKernel *kernel);
HkcStatus hkcWorkspaceBytes(const HkcKernel *kernel, const HkcArgument *arguments, size_t count,
                            size_t *bytes);
HkcStatus hkcLaunchInWorkspace(HkcKernel *kernel, const HkcArgument *arguments, size_t count,
                               HkcStream stream, void *workspace, size_t bytes);

/* Launches `repeats` times on the default stream, and waits. Gives the mean time of a launch by the
 * device's own clock. Unless `repeats` is 1, one more launch comes first, to warm up. */
HkcStatus hkcTimeLaunches(HkcKernel *kernel, const HkcArgument *arguments, size_t count,
                          int32_t repeats, double *seconds);

/* Runs on tensors in host memory, and waits. The simulator works on them in place. A card gets
 * copies with the same strides and the same addresses modulo 256, between poisoned margins that the
 * kernel must leave alone. */
HkcStatus hkcRunOnHostMemory(HkcKernel *kernel, const HkcArgument *arguments, size_t count);

#ifdef __cplusplus
}
#endif

/* NOLINTEND(modernize-*,performance-enum-size) */

#endif
