// The C API and both drivers, on the mock GPU library.

#include "MockGpu.h"
#include "Samples.h"

#include <malloc.h>
#include <thread>

extern "C" [[gnu::weak]] size_t __sanitizer_get_current_allocated_bytes(); // NOLINT

namespace hkc::bundle {
namespace {

size_t heapBytes() {
  return __sanitizer_get_current_allocated_bytes ? __sanitizer_get_current_allocated_bytes()
                                                 : mallinfo2().uordblks;
}

using Kernel = std::unique_ptr<HkcKernel, decltype(&hkcKernelRelease)>;

HkcDevice *device(const char *name) {
  HkcDevice *found = nullptr;
  EXPECT_EQ(hkcDeviceGet(name, &found), HKC_OK) << hkcLastError();
  return found;
}

std::string bytesOf(const Manifest &manifest) {
  std::string bytes;
  EXPECT_EQ(writeBundle(manifest, bytes).message, "");
  return bytes;
}

/// The bundle is released at once: a kernel must outlive it.
Kernel load(const std::string &bytes, const char *name, const char *on = "cuda") {
  HkcBundle *bundle = nullptr;
  HkcKernel *kernel = nullptr;
  EXPECT_EQ(hkcBundleLoad(bytes.data(), bytes.size(), &bundle), HKC_OK);
  (void)hkcKernelGet(bundle, device(on), name, &kernel);
  hkcBundleRelease(bundle);
  return {kernel, hkcKernelRelease};
}

Kernel load(const Entry &entry) { return load(bytesOf({"test", {{"sm_90a", {entry}}}}), nullptr); }

HkcArgument matrix(int slot, int64_t rows, int64_t columns,
                   const std::vector<int64_t> &strides = {}) {
  return tensor(address(slot), HKC_BF16, {rows, columns}, strides);
}

HkcStatus launch(const Kernel &kernel, const std::vector<HkcArgument> &arguments,
                 HkcStream stream = nullptr) {
  return hkcLaunch(kernel.get(), arguments.data(), arguments.size(), stream);
}

const mock::Launch &last() { return mock::launches().back(); }

class Launching : public testing::Test {
protected:
  void SetUp() override {
    setenv("HKC_CUDA_LIBRARY", MOCK_GPU, 1);
    setenv("HKC_HIP_LIBRARY", MOCK_GPU, 1);
    mock::launches().clear();
    mock::onLaunch() = nullptr;
    live = mock::liveObjects();
  }

  void TearDown() override {
    EXPECT_EQ(mock::liveObjects(), live);
    EXPECT_EQ(mock::currentSelection(), 0);
  }

  int live = 0;
  const std::string sample = bytesOf(sampleManifest());
};

TEST_F(Launching, FindsDevices) {
  EXPECT_EQ(device("cuda"), device("cuda:0"));
  EXPECT_STREQ(hkcDeviceTarget(device("cuda:1")), "sm_90a");
  EXPECT_STREQ(hkcDeviceTarget(device("hip:1")), "gfx942");
  EXPECT_STREQ(hkcDeviceName(device("auto")), "hip:1"); // hip:0 is a chip that we lack.
  HkcDevice *none = nullptr;
  for (const char *name : {"cuda:2", "hip:2", "cuda:", "cuda:-1", "hip:0x", "sim:gfx906", ""})
    EXPECT_EQ(hkcDeviceGet(name, &none), HKC_ERROR_NO_DEVICE) << name;
  EXPECT_FALSE(load(sample, "scale", "hip:0"));
  EXPECT_TRUE(contains(hkcLastError(), "has code for sm_90a, gfx942, but hip:0 is gfx906"));
  EXPECT_FALSE(load(sample, "scales"));
  EXPECT_TRUE(contains(hkcLastError(), "it has 'scale', 'twice'"));
  EXPECT_STREQ(hkcKernelName(load(sample, nullptr).get()), "twice");
}

TEST_F(Launching, PassesArgumentsOnBothVendors) {
  for (const char *name : {"cuda:1", "hip:1"}) {
    Kernel kernel = load(sample, "scale", name);
    ASSERT_EQ(launch(kernel, {matrix(0, 33, 72, {80, 1}), matrix(1, 33, 72)}, address(9)), HKC_OK);
    EXPECT_EQ(last().symbol, "fast");
    EXPECT_EQ(last().card, 1);
    EXPECT_EQ(last().stream, address(9));
    EXPECT_EQ(last().threads, 256U);
    std::vector<uint64_t> words(last().words.begin(), last().words.begin() + 7);
    EXPECT_EQ(words, (std::vector<uint64_t>{uintptr_t(address(0)), uintptr_t(address(1)), 80, 1,
                                            0x40000000, 33, 6}));
  }
}

TEST_F(Launching, EncodesTensorMaps) {
  Kernel kernel = load(sample, "scale");
  ASSERT_EQ(launch(kernel, {matrix(0, 33, 72, {80, 1}), matrix(1, 33, 72)}), HKC_OK);
  mock::TensorMap map = last().maps.at(0);
  EXPECT_EQ(map.address, address(0));
  EXPECT_EQ(std::tuple(map.type, map.swizzle, map.strideBytes[0]), std::tuple(9, 3, 160U));
  EXPECT_EQ(map.extents, (std::array<uint64_t, 5>{72, 33}));
  EXPECT_EQ(map.box, (std::array<uint32_t, 5>{64, 16}));
  EXPECT_EQ(last().sharedBytes, 200U << 10);
  // One row: its stride, which no tensor map could have, does not matter.
  ASSERT_EQ(launch(kernel, {matrix(0, 1, 72, {-3, 1}), matrix(1, 1, 72)}), HKC_OK);
  EXPECT_EQ(last().maps.at(0).strideBytes[0], 144U);
  EXPECT_EQ(last().words[2], 72U);
}

TEST_F(Launching, PicksTheFirstVariantThatHolds) {
  Entry entry = scaleKernel(true);
  entry.variants[0].conditions = {apply(Op::Gt, size(3), number(4))};
  Kernel kernel = load(entry);
  auto chosen = [&](const HkcArgument &x) {
    const int64_t *shape = x.as.tensor.shape;
    return launch(kernel, {x, matrix(1, shape[0], shape[1])}) == HKC_OK ? last().symbol
                                                                        : hkcLastError();
  };
  EXPECT_EQ(chosen(matrix(0, 8, 64)), "fast");
  EXPECT_EQ(chosen(matrix(0, 4, 64)), "general");
  EXPECT_EQ(chosen(matrix(0, 8, 63)), "general");
  EXPECT_EQ(chosen(matrix(0, 8, 64, {1, 8})), "general");
  EXPECT_EQ(chosen(matrix(0, 8, 64, {1 << 29, 1})), "general");
  EXPECT_EQ(chosen(matrix(0, 4096, 4096)), "fast");
  // It asks for two on each unit, and the mock holds one.
  EXPECT_EQ(last().workgroups, unsigned(mock::computeUnits));
  EXPECT_EQ(chosen(matrix(0, 1 << 20, 1 << 20)), "general");
  EXPECT_EQ(last().workgroups, INT32_MAX / 256U);

  entry.variants.pop_back();
  kernel = load(entry);
  EXPECT_TRUE(contains(chosen(matrix(0, 8, 64, {1, 8})),
                       "needs 'X' to have the stride 1 along dimension 1"));
  mock::launches().clear();
  EXPECT_EQ(
      launch(kernel, {tensor(nullptr, HKC_BF16, {0, 64}), tensor(nullptr, HKC_BF16, {0, 64})}),
      HKC_OK);
  EXPECT_TRUE(mock::launches().empty());
}

TEST_F(Launching, SizesGridsThatDoNotLoop) {
  Entry entry = scaleKernel(false);
  entry.variants = {entry.variants[1]};
  entry.variants[0].loops = false;
  entry.variants[0].clusterSize = 2;
  Kernel kernel = load(entry);
  ASSERT_EQ(launch(kernel, {matrix(0, 33, 1), matrix(1, 33, 1)}), HKC_OK);
  EXPECT_EQ(std::pair(last().workgroups, last().cluster), std::pair(4U, 2U));
  EXPECT_EQ(launch(kernel, {matrix(0, 1 << 20, 1 << 20), matrix(1, 1 << 20, 1 << 20)}),
            HKC_ERROR_NO_VARIANT);
}

TEST_F(Launching, ProvidesTemps) {
  for (const char *name : {"cuda", "hip:1"}) {
    Kernel program = load(sample, "twice", name);
    std::vector arguments = {matrix(0, 8, 72), matrix(1, 8, 72)};
    mock::launches().clear();
    ASSERT_EQ(launch(program, arguments), HKC_OK);
    ASSERT_EQ(mock::launches().size(), 2U);
    EXPECT_EQ(mock::launches()[0].words[1], last().words[0]);
    EXPECT_EQ(mock::launches()[0].words[4], fromDouble(HKC_F32, 8));

    size_t bytes = 0;
    ASSERT_EQ(hkcWorkspaceBytes(program.get(), arguments.data(), 2, &bytes), HKC_OK);
    EXPECT_EQ(bytes, 1280U);
    EXPECT_EQ(
        hkcLaunchInWorkspace(program.get(), arguments.data(), 2, nullptr, address(5), bytes - 1),
        HKC_ERROR_ARGUMENT);
    EXPECT_EQ(hkcLaunchInWorkspace(program.get(), arguments.data(), 2, nullptr, address(5), bytes),
              HKC_OK);
    EXPECT_EQ(last().words[0], uintptr_t(address(5)));
    EXPECT_EQ(launch(program, {matrix(0, 13, 8), matrix(1, 13, 8)}), HKC_ERROR_SHAPE);
    EXPECT_TRUE(contains(hkcLastError(), "'require M != 13' fails, with M = 13 (from 'X')"));
  }
}

/// HIP's own pool would give them back at each synchronisation.
TEST_F(Launching, KeepsTempsOnHip) {
  Kernel program = load(sample, "twice", "hip:1");
  auto tempsIn = [&](HkcStream stream) {
    EXPECT_EQ(launch(program, {matrix(0, 8, 72), matrix(1, 8, 72)}, stream), HKC_OK);
    return last().words[0];
  };
  uint64_t first = tempsIn(address(8));
  int objects = mock::liveObjects();
  EXPECT_EQ(objects, live + 3); // The module, the temps and their event.
  ASSERT_EQ(hkcSynchronize(device("hip:1"), address(8)), HKC_OK);
  mock::isBusy() = true;
  EXPECT_EQ(tempsIn(address(8)), first);
  EXPECT_EQ(mock::liveObjects(), objects);
  EXPECT_NE(tempsIn(address(9)), first);
  mock::isBusy() = false;
  EXPECT_EQ(tempsIn(address(7)), first);
}

TEST_F(Launching, TakesACubinAndFallsBackToThePtx) {
  Entry entry = scaleKernel(false);
  std::vector arguments = {matrix(0, 8, 8), matrix(1, 8, 8)};
  ASSERT_EQ(launch(load(entry), arguments), HKC_OK);
  size_t inPtx = last().words.size();
  for (auto [cubin, words] : {std::pair{"8", size_t(1)}, {"bad", inPtx}}) {
    entry.variants[0].cubin = cubin;
    ASSERT_EQ(launch(load(entry), arguments), HKC_OK);
    EXPECT_EQ(last().words.size(), words);
  }
}

TEST_F(Launching, RunsNothingIfALaterCallFails) {
  Manifest manifest = sampleManifest();
  manifest.targets[0].entries[0].variants.pop_back();
  Kernel program = load(bytesOf(manifest), "twice");
  EXPECT_EQ(launch(program, {matrix(0, 8, 8), matrix(1, 8, 8, {1, 8})}), HKC_ERROR_NO_VARIANT);
  EXPECT_TRUE(mock::launches().empty());
}

TEST_F(Launching, AFirstLaunchCanBeCaptured) {
  for (const char *name : {"cuda", "hip:1"}) {
    Kernel program = load(sample, "twice", name);
    mock::capturedStream() = address(9);
    EXPECT_EQ(launch(program, {matrix(0, 8, 8), matrix(1, 8, 8)}, address(9)), HKC_OK)
        << hkcLastError();
    mock::capturedStream() = nullptr;
  }
}

TEST_F(Launching, ReportsTheDriversErrors) {
  Entry entry = scaleKernel(true);
  entry.variants[0].dynamicSharedBytes = 300 << 10;
  entry.variants[1].code = "bad";
  Kernel kernel = load(entry);
  EXPECT_EQ(launch(kernel, {matrix(0, 8, 8), matrix(1, 8, 8)}), HKC_ERROR_DEVICE);
  EXPECT_TRUE(contains(hkcLastError(), "307200 bytes of shared memory"));
  EXPECT_EQ(launch(kernel, {matrix(0, 8, 7), matrix(1, 8, 7)}), HKC_ERROR_DEVICE);
  EXPECT_TRUE(contains(hkcLastError(), "ptxas fatal"));
}

TEST_F(Launching, ReadsTheLog) {
  Entry entry = scaleKernel(false);
  entry.parameters.push_back({"hkc_log", HKC_ROLE_LOG, HKC_I64, {number(16)}});
  entry.messages = {{true, "k.tile:1:1", "no", {}}};
  entry.variants[0].arguments[0].parameter = 5;
  mock::onLaunch() = [](const mock::Launch &made) {
    auto *log = reinterpret_cast<uint64_t *>(made.words[0]); // NOLINT(performance-no-int-to-ptr)
    EXPECT_EQ(log[0] | log[1], 0U);
    log[1] = 1;
  };
  EXPECT_EQ(launch(load(entry), {matrix(0, 8, 8), matrix(1, 8, 8)}), HKC_ERROR_ASSERTION);

  Kernel kernel = load(entry);
  mock::capturedStream() = address(9);
  EXPECT_EQ(launch(kernel, {matrix(0, 8, 8), matrix(1, 8, 8)}, address(9)), HKC_OK);
  mock::capturedStream() = nullptr;
  for (int replay = 0; replay < 2; ++replay) {
    EXPECT_EQ(hkcSynchronize(device("cuda"), address(9)), HKC_OK);
    mock::hostCall()();
    EXPECT_EQ(hkcSynchronize(device("cuda"), address(9)), HKC_ERROR_ASSERTION);
  }
}

TEST_F(Launching, MirrorsHostMemory) {
  // X and Y are the two halves of each row of one buffer.
  std::vector<uint16_t> host = {1, 2, 0, 0, 3, 4, 0, 0};
  std::vector arguments = {tensor(host.data(), HKC_BF16, {2, 2}, {4, 1}),
                           tensor(&host[2], HKC_BF16, {2, 2}, {4, 1})};
  int stray = 0;
  mock::onLaunch() = [&](const mock::Launch &made) {
    auto *x = reinterpret_cast<uint16_t *>(made.words[0]); // NOLINT(performance-no-int-to-ptr)
    EXPECT_NE(x, host.data());
    EXPECT_EQ(made.words[0] % 256, uintptr_t(host.data()) % 256);
    EXPECT_EQ(made.words[1], made.words[0] + 4);
    for (int i : {0, 1, 4, 5})
      x[i + 2 + stray] = 10 * x[i];
  };
  Kernel kernel = load(sample, "scale");
  ASSERT_EQ(hkcRunOnHostMemory(kernel.get(), arguments.data(), 2), HKC_OK);
  EXPECT_EQ(host, (std::vector<uint16_t>{1, 2, 10, 20, 3, 4, 30, 40}));
  stray = 1;
  EXPECT_EQ(hkcRunOnHostMemory(kernel.get(), arguments.data(), 2), HKC_ERROR_DEVICE);
  EXPECT_TRUE(contains(hkcLastError(), "wrote after"));
}

TEST_F(Launching, InfersAndTimes) {
  Kernel kernel = load(sample, "scale");
  std::vector<HkcArgument> arguments = {matrix(0, 3, 8), {}, {}, {}};
  ASSERT_EQ(hkcInfer(kernel.get(), arguments.data(), 4), HKC_OK);
  const HkcTensor &y = arguments[1].as.tensor;
  EXPECT_EQ(std::tuple(y.shape[0], y.shape[1], y.strides[0], arguments[2].as.f, arguments[3].as.i),
            std::tuple(3, 8, 8, 2, 3));
  arguments[1].as.tensor.data = address(1);
  double seconds = 0;
  ASSERT_EQ(hkcTimeLaunches(kernel.get(), arguments.data(), 4, 5, &seconds), HKC_OK);
  EXPECT_DOUBLE_EQ(seconds, 1e-3); // The mock's launches take a millisecond each.
}

TEST_F(Launching, ServesManyThreads) {
  std::array shared = {load(sample, "twice"), load(sample, "twice", "hip:1")};
  std::vector<std::jthread> threads;
  for (int id = 1; id <= 6; ++id) {
    threads.emplace_back([&, id] {
      std::vector arguments = {matrix(0, id, 8 + id % 3), matrix(1, id, 8 + id % 3)};
      for (int round = 0; round < 100; ++round) {
        ASSERT_EQ(launch(shared[round % 2], arguments, address(id)), HKC_OK);
        ASSERT_EQ(std::pair(last().words[5], last().stream),
                  (std::pair<uint64_t, void *>(id, address(id))));
        ASSERT_EQ(launch(shared[0], {arguments[0], matrix(1, 99, 8)}), HKC_ERROR_SHAPE);
        ASSERT_TRUE(contains(hkcLastError(), concat("it must be ", id)));
        HkcKernel *embedded = nullptr;
        ASSERT_EQ(
            hkcKernelGetEmbedded(sample.data(), sample.size(), device("cuda"), "scale", &embedded),
            HKC_OK);
        ASSERT_EQ(hkcInfer(embedded, arguments.data(), 2), HKC_OK);
        if (round % 20 == 0)
          ASSERT_EQ(launch(load(sample, "scale", "cuda:1"), arguments), HKC_OK);
      }
    });
  }
}

TEST_F(Launching, LeaksNothingOverTenThousandLoads) {
  Manifest manifest = sampleManifest();
  manifest.targets.pop_back();
  manifest.targets[0].entries[0].variants.pop_back();
  std::string bytes = bytesOf(manifest);
  auto cycle = [&](int times) {
    for (int i = 0; i < times; ++i) {
      EXPECT_EQ(launch(load(bytes, "twice"), {matrix(0, 8, 8), matrix(1, 8, 8)}), HKC_OK);
      mock::launches().clear();
    }
    return heapBytes();
  };
  size_t before = cycle(10);
  EXPECT_LT(cycle(10000), before + 4096);
}

} // namespace
} // namespace hkc::bundle
