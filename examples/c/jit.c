/* Compiles a kernel from text while it runs, for the tensors at hand, and then runs it. A schedule
 * may be given on the command line. */

#include <hkc/compiler.h>

#include <stdio.h>
#include <stdlib.h>

static const char text[] = "kernel sums<N>(X: f32[M, N], out Y: f32[M]) {\n"
                           "  grid m in tiles(M) {\n"
                           "    axis n = N\n"
                           "    Y[m] = sum[n](X[m, n])\n"
                           "  }\n"
                           "}\n";

static void report(HkcStatus status, const HkcResult *result) {
  for (size_t i = 0; i < result->diagnosticCount; ++i) {
    const HkcDiagnostic *one = &result->diagnostics[i];
    printf("%s, line %d, column %d: %s\n", one->file, one->line, one->column, one->text);
  }
  if (status != HKC_OK)
    exit(1);
}

static void check(HkcStatus status) {
  if (status != HKC_OK) {
    fprintf(stderr, "error: %s\n", hkcLastError());
    exit(1);
  }
}

int main(int argc, char **argv) {
  float x[2][3] = {{1, 2, 3}, {4, 5, 6}}, y[2];
  const int64_t shape[] = {2, 3};
  HkcArgument arguments[] = {hkcTensorArgument(hkcTensor(x, HKC_F32, 2, shape)),
                             hkcTensorArgument(hkcTensor(y, HKC_F32, 1, shape))};
  HkcDevice *device = NULL;
  check(hkcDeviceGet("auto", &device));

  HkcSource *source = NULL;
  const HkcResult *result = NULL;
  HkcStatus status = hkcSourceLoad("sums.tile", text, sizeof text - 1, &source, &result);
  report(status, result);
  hkcResultRelease(result);

  const char *target = hkcDeviceTarget(device);
  HkcCompileOptions options = {
      .targets = &target, .targetCount = 1, .schedule = argc > 1 ? argv[1] : NULL};
  HkcNamedArgument input = {"X", arguments[0]};
  status = hkcCompileFor(source, &options, &input, 1, &result);
  report(status, result);

  HkcBundle *bundle = NULL;
  HkcKernel *kernel = NULL;
  check(hkcBundleLoad(result->output, result->outputBytes, &bundle));
  check(hkcKernelGet(bundle, device, NULL, &kernel));
  check(hkcRunOnHostMemory(kernel, arguments, 2));
  printf("%s: %g %g\n", hkcSourceEntry(source, 0)->name, y[0], y[1]);

  hkcKernelRelease(kernel);
  hkcBundleRelease(bundle);
  hkcResultRelease(result);
  hkcSourceRelease(source);
  return 0;
}
