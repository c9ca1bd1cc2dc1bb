// Small helpers shared by the simulator. They keep LLVM's headers out of the many files that
// hold instruction semantics, which would otherwise take several times as long to compile.

#ifndef HKC_SIMULATOR_SUPPORT_H
#define HKC_SIMULATOR_SUPPORT_H

#include <bit>
#include <cstdarg>
#include <cstdint>
#include <cstdio>
#include <cstring>
#include <string>

// Compiles a hot loop a second time for processors with AVX2 and FMA.
#if defined(__x86_64__) && defined(__GLIBC__)
#define HKC_SIM_MULTIVERSION __attribute__((target_clones("arch=x86-64-v3", "default")))
#else
#define HKC_SIM_MULTIVERSION
#endif

namespace hkc::sim {

/// The lanes of a register. In a wave of 32, the upper half is never active.
constexpr unsigned waveSize = 64;
constexpr unsigned maxWaves = 32;
constexpr uint64_t allLanes = ~uint64_t(0);

/// The contents of storage that nothing has written: a NaN in every 16-bit or wider float format.
constexpr uint32_t poison = 0x7FFF7FFF;

[[gnu::format(printf, 1, 2)]] inline std::string formatText(const char *pattern, ...) {
  va_list arguments, again;
  va_start(arguments, pattern);
  va_copy(again, arguments);
  std::string text(std::vsnprintf(nullptr, 0, pattern, arguments), '\0');
  std::vsnprintf(text.data(), text.size() + 1, pattern, again);
  va_end(again);
  va_end(arguments);
  return text;
}

template <typename T>
T loadBytes(const void *from) {
  T value;
  std::memcpy(&value, from, sizeof(T));
  return value;
}

template <typename T>
void storeBytes(void *to, T value) {
  std::memcpy(to, &value, sizeof(T));
}

/// Device addresses are host addresses.
inline uint8_t *toPointer(uint64_t address) { return std::bit_cast<uint8_t *>(address); }
inline uint64_t toAddress(const void *pointer) { return std::bit_cast<uint64_t>(pointer); }

constexpr uint64_t lowBits(unsigned count) {
  return count >= 64 ? allLanes : (uint64_t(1) << count) - 1;
}

constexpr int64_t signExtend(uint64_t value, unsigned bits) {
  return int64_t(value << (64 - bits)) >> (64 - bits);
}

constexpr uint64_t divideUp(uint64_t a, uint64_t b) { return (a + b - 1) / b; }
constexpr uint64_t roundUp(uint64_t a, uint64_t b) { return divideUp(a, b) * b; }

constexpr uint64_t reverseBits(uint64_t value, unsigned bits) {
  uint64_t result = 0;
  for (unsigned i = 0; i < bits; ++i)
    result |= (value >> i & 1) << (bits - 1 - i);
  return result;
}

/// SplitMix64's finaliser.
constexpr uint64_t mixBits(uint64_t x) {
  x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9;
  x = (x ^ x >> 27) * 0x94D049BB133111EB;
  return x ^ x >> 31;
}

/// Random numbers that are the same with every standard library.
class Random {
public:
  explicit Random(uint64_t seed = 0) : state(mixBits(seed)) {}
  uint64_t next() { return mixBits(state += 0x9E3779B97F4A7C15); }
  unsigned below(unsigned limit) { return (next() >> 32) * limit >> 32; }
  double uniform() { return double(next() >> 11) * 0x1p-53; }

private:
  uint64_t state;
};

/// The set bits of a lane mask, as a range.
class Lanes {
public:
  explicit Lanes(uint64_t mask) : mask(mask) {}
  Lanes begin() const { return *this; }
  Lanes end() const { return Lanes(0); }
  unsigned operator*() const { return std::countr_zero(mask); }
  void operator++() { mask &= mask - 1; }
  bool operator==(const Lanes &) const = default;

private:
  uint64_t mask;
};

} // namespace hkc::sim

#endif
