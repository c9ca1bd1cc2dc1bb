// The Sparsity Roofline's model: a layer takes as long as its arithmetic at the peak of the best
// unit that can run its pattern, or as its bytes at the memory's bandwidth, whichever is longer.

#ifndef HKC_ROOFLINE_MODEL_H
#define HKC_ROOFLINE_MODEL_H

#include "llvm/Support/Error.h"

#include <map>
#include <optional>
#include <string>
#include <vector>

namespace hkc::roofline {

/// No size in a shape, a table or a pattern is larger.
constexpr int64_t kLargestSize = int64_t(1) << 31;

struct Pattern {
  enum class Kind : uint8_t { Dense, Unstructured, Block, Group };
  Kind kind = Kind::Dense;
  /// A block's rows and columns, or N and M.
  int64_t first = 1, second = 1;
  /// The share of values that is dropped, where the pattern leaves that open.
  std::optional<double> sparsity;

  /// `dense`, `csr`, `block:RxC` or `N:M`, and the other ways in which people write them.
  static llvm::Expected<Pattern> parse(llvm::StringRef text);

  bool hasDegree() const { return kind == Kind::Unstructured || kind == Kind::Block; }
  std::string name() const;
  /// With its degree.
  std::string label() const;
  /// What the patterns of one curve share.
  std::string family() const;
};

struct Unit {
  std::string name;
  /// A unit for unstructured weights runs all others too.
  std::vector<Pattern> patterns;
  /// Operations on stored values in a second, by type.
  std::map<std::string, double> peaks;
};

struct Chip {
  std::string name;
  double bytesPerSecond = 0;
  std::vector<Unit> units;
};

/// The built-in ones, between commas.
std::string listChips();
/// The JSON description of a built-in chip; empty if there is none of that name.
std::string describeChip(llvm::StringRef name);
llvm::Expected<Chip> parseChip(llvm::StringRef json);

/// A matrix of `rows` outputs, each a sum of `depth` products, applied `columns` times.
struct Layer {
  std::string name;
  int64_t rows = 0, depth = 0;
  /// Those, and the elements that are read and written besides the weights. Both are for one item
  /// of a batch, or with `perToken` for one token of it.
  double columns = 1, activations = 0;
  bool perToken = true;
  /// How often it stands in the model.
  int64_t count = 1;
  bool pruned = true;
  /// Its own degree, for the patterns that are given none.
  std::optional<double> sparsity;
  /// From a checkpoint: the weights, row by row.
  llvm::StringRef weights;
  int weightBits = 0;
  bool weightsHaveSign = false;
};

struct Workload {
  Chip chip;
  std::vector<Layer> layers;
  std::string type;
  double valueBytes = 2, indexBytes = 4;
  int64_t tokens = 0, batch = 1;
  /// Every pattern runs at the dense peak.
  bool ideal = false;
};

/// For one of a layer's occurrences.
struct Cost {
  double columns = 0, sparsity = 0, flops = 0, weightBytes = 0, bytes = 0, seconds = 0;
  bool memoryBound = false;
  std::string unit;
};

struct Estimate {
  Pattern pattern;
  std::vector<Cost> layers;
  /// Over the whole model. Only pruned layers count towards its sparsity.
  double sparsity = 0, flops = 0, weightBytes = 0, seconds = 0;
};

llvm::Expected<Estimate> estimate(const Workload &workload, const Pattern &pattern);

} // namespace hkc::roofline

#endif
