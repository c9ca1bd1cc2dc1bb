// Where the elements of a tile live: in which register of which lane, or at which shared address.
//
// An axis of extent odd * 2^k has k binary digits and, above them, one odd digit: 192 is six bits
// and a digit of 3. A layout gives each digit a place in a hardware index. On the binary digits
// that is a linear map over F2, and the odd digit is an outer repeat, so no tile needs padding to
// a power of two. In registers the map only permutes and replicates; in shared memory a swizzle
// adds higher bits into lower ones.

#ifndef HKC_LAYOUT_LAYOUT_H
#define HKC_LAYOUT_LAYOUT_H

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/Hashing.h"
#include "llvm/ADT/SmallVector.h"
#include "llvm/ADT/StringRef.h"

namespace hkc {

/// One digit of a coordinate. With no axis, every value of the digit holds the same element.
struct Digit {
  llvm::StringRef axis;
  int64_t extent = 2, stride = 0;

  bool replicates() const { return axis.empty(); }
  bool operator==(const Digit &) const = default;
};

/// The digits of a hardware index, lowest first.
using Digits = llvm::SmallVector<Digit, 6>;

/// The digits of a whole axis, lowest first.
Digits digitsOf(llvm::StringRef axis, int64_t extent);

/// How many values `digits` count through.
int64_t countOf(llvm::ArrayRef<Digit> digits);

/// What one step of `digit` adds to the index made of `digits`, or 0 if it is not among them.
int64_t placeOf(llvm::ArrayRef<Digit> digits, const Digit &digit);

/// `digits` less those in `removed`.
Digits without(llvm::ArrayRef<Digit> digits, llvm::ArrayRef<Digit> removed);

/// The least extent of at least `size` that `granule` divides and whose odd digit is small.
int64_t paddedExtent(int64_t size, int64_t granule);

/// `digits`, and above them as many that hold copies as make them count through `count` values.
Digits withCopies(Digits digits, int64_t count);

/// A tile spread over registers, lanes and waves. Lanes hold binary digits only, and so do waves,
/// but for their last.
struct Layout {
  Digits registers, lanes, waves;
  /// How many consecutive registers are kept as one vector.
  int64_t vector = 1;
  /// For one slice of a tile: the axis whose top digit is absent, and where the slice begins.
  llvm::StringRef sliceAxis;
  int64_t sliceBegin = 0;

  int64_t numRegisters() const { return countOf(registers); }
  int64_t extent(llvm::StringRef axis) const;
  bool replicates() const;
  /// The layout of a value that has only these axes and broadcasts to this layout for free.
  Layout restrictedTo(llvm::ArrayRef<llvm::StringRef> axes) const;
  /// Whether each thread holds the same elements under both, in whatever registers.
  bool sameThreads(const Layout &other) const {
    return lanes == other.lanes && waves == other.waves;
  }
  /// Whether `other` differs only in that up to two lane bits have traded digits with registers.
  /// Shuffles then move a tile from one to the other.
  bool tradesInto(const Layout &other) const;
  /// Whether `other` differs only in that one lane bit's digit has gone to registers, so that pairs
  /// of lanes hold the same. Shuffles do that too.
  bool gathersInto(const Layout &other) const;
  /// This layout, with the digit of lane `bit` and `digit` of the registers in each other's places.
  Layout traded(size_t bit, Digit digit) const;
  /// The lowest digits of `axis` that are all in registers, counting to at most `limit`.
  Digits runAlong(llvm::StringRef axis, int64_t limit) const;

  bool operator==(const Layout &) const = default;
};

/// Deals out `digits` in order: `inRegisters` of them to registers, then to lanes, then to waves,
/// and what is left to registers. Waves take the axes in `lateAxes` only when nothing else is left.
Layout dealLayout(llvm::ArrayRef<Digit> digits, unsigned inRegisters, int lanes, int waves,
                  llvm::ArrayRef<llvm::StringRef> lateAxes = {});

/// A tile in shared memory.
struct SharedLayout {
  /// The digits of the element offset before swizzling.
  Digits digits;
  /// Where bit `i` of that offset is set, the lower bits in `swizzle[i]` are flipped.
  llvm::SmallVector<uint32_t> swizzle;

  int64_t numElements() const { return countOf(digits); }
  /// The count of the leading binary digits: offsets below it are linear over F2.
  int64_t linearElements() const;
  uint32_t apply(uint32_t offset) const;
  /// How many elements stay adjacent and in order.
  int64_t unswizzledRun() const;
  /// The inverse swizzle, in the same form.
  llvm::SmallVector<uint32_t> inverse() const;

  bool operator==(const SharedLayout &) const = default;
};

/// Moves the odd digits behind the binary ones.
Digits binaryFirst(llvm::ArrayRef<Digit> digits);

llvm::hash_code hash_value(const Digit &digit);
llvm::hash_code hash_value(const Layout &layout);
llvm::hash_code hash_value(const SharedLayout &layout);

} // namespace hkc

#endif
