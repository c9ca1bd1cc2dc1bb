/* The hkc compiler as a library: `.tile` or `.mlir` source in, a bundle or text out.
 *
 * Every function may be called from any thread, on any handle. None prints, or writes a file
 * outside the compile cache and the temporary folder. The work is done on a stack of its own, and a
 * crash in it becomes an error. `fork` waits for calls in progress; the program must do so before
 * it exits. Link with -lhkc-compiler. */

#ifndef HKC_COMPILER_H
#define HKC_COMPILER_H

/* NOLINTBEGIN(modernize-*,performance-enum-size): this is C. */

#include "hkc/runtime.h"

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Results ---- */

typedef enum HkcSeverity {
  HKC_SEVERITY_NOTE = 0,
  HKC_SEVERITY_REMARK = 1,
  HKC_SEVERITY_WARNING = 2,
  HKC_SEVERITY_ERROR = 3
} HkcSeverity;

typedef struct HkcDiagnostic {
  int32_t severity;
  int32_t line, column; /* From 1, the column in bytes; 0 if it has none. */
  const char *file;     /* "" if it has none. */
  const char *text;
  const char *rendered; /* As `hkc` prints it, with the source line, the caret and the notes. */
  const struct HkcDiagnostic *notes;
  size_t noteCount;
} HkcDiagnostic;

/* A call gives one whether it succeeds or fails, unless its `result` is NULL. After a failure, at
 * least one diagnostic is an error. hkcLastError is not set. */
typedef struct HkcResult {
  const char *output; /* A zero follows its last byte. Empty after a failure. */
  size_t outputBytes;
  const HkcDiagnostic *diagnostics;
  size_t diagnosticCount;
  const char *rendered; /* Every diagnostic, in order. */
} HkcResult;

void hkcResultRelease(const HkcResult *result);

/* ---- Sources ---- */

/* A file and its imports, as they were when it was opened. */
typedef struct HkcSource HkcSource;

HkcStatus hkcSourceOpen(const char *path, HkcSource **source, const HkcResult **result);
/* As if the file `path` held this text: imports are relative to it, and its ending tells `.mlir`
 * from
 * `.tile`. Keeps no reference to `text`. */
HkcStatus hkcSourceLoad(const char *path, const char *text, size_t bytes, HkcSource **source,
                        const HkcResult **result);
void hkcSourceRelease(HkcSource *source);

typedef struct HkcSourceParameter {
  const char *name;
  const char *type; /* As the source spells it, so it may be "f8" or "flag". */
  int32_t role;
  int32_t rank;
  int32_t hasDefault;
} HkcSourceParameter;

typedef struct HkcSourceEntry {
  const char *name;
  int32_t isProgram;
  int32_t isDefault; /* The file's one program, or with no program, its one kernel. */
  const HkcSourceParameter *parameters;
  size_t parameterCount;
  const HkcSourceParameter *constants; /* Its compile-time integers. */
  size_t constantCount;
  const char *const *sizes; /* The names of its run-time sizes. */
  size_t sizeCount;
} HkcSourceEntry;

/* The kernels and programs, and the files that were imported. NULL past the last. Valid as long as
 * the source. */
const HkcSourceEntry *hkcSourceEntry(const HkcSource *source, size_t index);
const char *hkcSourceImport(const HkcSource *source, size_t index);

/* ---- Compiling ---- */

typedef struct HkcDefine {
  const char *name;
  int64_t value;
} HkcDefine;

/* The options of `hkc compile`. A field that is zero is an option left out. */
typedef struct HkcCompileOptions {
  const char *const *targets;
  size_t targetCount;
  const char *const *entries; /* --kernel */
  size_t entryCount;
  const HkcDefine *defines;
  size_t defineCount;
  const char *schedule;
  const char *emit;          /* "bundle" by default. */
  int32_t allEntries;        /* --all */
  int32_t spillsAreErrors;   /* --no-spills */
  const char *const *wanted; /* --wrt */
  size_t wantedCount;
} HkcCompileOptions;

/* The output is what `hkc compile` writes. It always compiles. */
HkcStatus hkcCompile(const HkcSource *source, const HkcCompileOptions *options,
                     const HkcResult **result);

typedef struct HkcNamedArgument {
  const char *name; /* Of a parameter or a run-time size. */
  HkcArgument value;
} HkcNamedArgument;

/* The output is a bundle with just the variants that these arguments need, from the compile cache
 * if it is there. It is for one target and one entry, and takes no other options but the defines
 * and the schedule. Compile-time integers are solved from shapes. No tensor is read, and one that
 * is left out is row-major and aligned. Arguments that a launch would refuse give the launch's
 * status. With "gradient" for `emit`, the output is that source, for the integers so solved. */
HkcStatus hkcCompileFor(const HkcSource *source, const HkcCompileOptions *options,
                        const HkcNamedArgument *arguments, size_t count, const HkcResult **result);

#ifdef __cplusplus
}
#endif

/* NOLINTEND(modernize-*,performance-enum-size) */

#endif
