// Reads what `hkc roofline` is given, and writes what it is asked for.

#include "hkc/Roofline/Command.h"

#include "Report.h"
#include "Table.h"

#include "hkc/Bundle/Expr.h"
#include "hkc/Host/Errors.h"
#include "hkc/Host/Files.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Regex.h"

using namespace llvm;
namespace fs = llvm::sys::fs;

namespace hkc::roofline {

/// Tables that are looked up, not multiplied by.
constexpr StringLiteral kEmbeddings = "(^|[._])(wte|wpe|shared|embed_(in|tokens|positions)|"
                                      "embeddings?|relative_attention_bias)\\.weight$";
constexpr size_t kMostCosts = 1'000'000, kMostPatterns = 1000;

/// A fault in the command line's own words.
template <class T>
static Expected<T> asOption(StringRef option, Expected<T> value) {
  if (!value)
    return usageError(option + ": " + toString(value.takeError()));
  return value;
}

template <class T>
static Expected<T> asFile(StringRef path, Expected<T> value) {
  if (!value)
    return fault(path + ": " + toString(value.takeError()));
  if constexpr (requires { value->warnings; })
    for (const std::string &warning : value->warnings)
      warn(path + ": " + warning);
  return value;
}

template <class T>
static Expected<T> parseFile(StringRef path, Expected<T> (*parse)(StringRef)) {
  HKC_RETURN_IF_ERROR(noteInput({path.str(), "an input"}));
  HKC_LET(buffer, readFile(path));
  return asFile(path, parse(buffer->getBuffer()));
}

static Expected<Chip> chipOf(StringRef name) {
  if (std::string builtIn = describeChip(name); !builtIn.empty())
    return parseChip(builtIn);
  if (!fs::exists(name) && !name.ends_with_insensitive(".json"))
    return usageError("--chip is " + listChips() + ", or a file that describes one");
  return parseFile(name, parseChip);
}

/// Matches nothing if `text` is empty.
static Expected<Regex> regexOf(StringRef option, StringRef text) {
  Regex regex(text.empty() ? "^$" : text);
  if (std::string why; !regex.isValid(why))
    return usageError(option + ": " + why);
  return regex;
}

namespace {
class Command {
public:
  explicit Command(const Request &request) : request(request) {}

  Error run() {
    HKC_RETURN_IF_ERROR(checkOptions());
    HKC_LET(chip, chipOf(request.chip));
    work.chip = std::move(chip);
    HKC_RETURN_IF_ERROR(readLayers());
    HKC_LET(findings, !request.accuracies.empty() ? parseFile(request.accuracies, parseAccuracies)
                      : !request.measured.empty() ? parseFile(request.measured, parseMeasurements)
                                                  : listPatterns());
    if (findings.rows.size() > kMostPatterns ||
        findings.rows.size() * work.layers.size() > kMostCosts)
      return fault("the limits are " + Twine(kMostPatterns) + " patterns, and " +
                   Twine(kMostCosts) + " pairs of a pattern and a layer");
    Report report{work, findings.metric, {}};
    for (const Finding &finding : findings.rows) {
      work.tokens = finding.tokens > 0 ? finding.tokens : work.tokens;
      HKC_LET(dense, estimate(work, Pattern()));
      HKC_LET(sparse, estimate(work, finding.pattern));
      report.entries.push_back({finding, std::move(dense), std::move(sparse)});
    }
    if (!request.svg.empty())
      HKC_RETURN_IF_ERROR(writeFiles({{request.svg, report.toSvg()}}));
    if (request.svg == "-")
      return Error::success();
    return writeFiles({{"-", request.json ? report.toJson() : report.toText()}});
  }

private:
  Error checkOptions() {
    if (request.files.empty() == request.shape.empty())
      return usageError("give either --shape OUTxIN, or tables of layers or checkpoints");
    if (int(!request.patterns.empty()) + !request.accuracies.empty() + !request.measured.empty() !=
        1)
      return usageError("give one of --pattern, --accuracies and --measured");
    if (!request.measured.empty() && request.tokens)
      return usageError("with --measured, the table gives the tokens");
    if (request.patterns.empty() && !request.sparsities.empty())
      return usageError("--sparsity goes with --pattern; a table gives its own");
    for (int64_t size : {request.tokens.value_or(1), request.batch})
      if (size < 1 || size > kLargestSize)
        return usageError("--tokens and --batch are from 1 to " + Twine(kLargestSize));
    if (request.indexBytes < 1 || request.indexBytes > 8)
      return usageError("--index-bytes is from 1 to 8");
    std::optional<HkcType> type = bundle::parseType(request.type == "f8" ? "f8e4m3" : request.type);
    if (!type)
      return usageError("--type: there is no type '" + request.type + "'");
    HKC_RETURN_IF_ERROR(claimOutput({request.svg, "--svg"}, FileFormat::Svg));
    work.type = request.type;
    work.valueBytes = bundle::typeBits(*type) / 8.0;
    work.indexBytes = double(request.indexBytes);
    work.tokens = request.tokens.value_or(0);
    work.batch = request.batch;
    work.ideal = request.ideal;
    return Error::success();
  }

  /// It is mapped, since mostly only its header is read.
  Expected<Layers> readCheckpoint(StringRef path) {
    if (fs::exists(path) && !fs::is_regular_file(path))
      return fault("cannot read '" + path + "': a checkpoint must be a plain file");
    auto buffer = MemoryBuffer::getFile(path, /*IsText=*/false, /*RequiresNullTerminator=*/false);
    if (!buffer)
      return fault("cannot read '" + path + "': " + buffer.getError().message());
    return asFile(path, parseCheckpoint(checkpoints.emplace_back(std::move(*buffer))->getBuffer()));
  }

  Error readLayers() {
    if (!request.shape.empty()) {
      HKC_LET(layer, asOption("--shape", parseShape(request.shape)));
      work.layers.push_back(layer);
    }
    for (StringRef path : request.files) {
      HKC_LET(found, path.ends_with_insensitive(".safetensors") ? readCheckpoint(path)
                                                                : parseFile(path, parseLayers));
      append_range(work.layers, found.layers);
    }
    HKC_LET(skipped, regexOf("--skip", request.skip.value_or(kEmbeddings.str())));
    HKC_LET(dense, regexOf("--keep-dense", request.keepDense));
    size_t before = work.layers.size();
    erase_if(work.layers, [&](const Layer &layer) {
      bool skips = (request.skip || !layer.weights.empty()) && skipped.match(layer.name);
      if (skips && !request.skip)
        warn("'" + layer.name + "' is taken for a table to look up, and left out; see --skip");
      return skips;
    });
    if (!request.skip.value_or("").empty() && work.layers.size() == before)
      warn("--skip matches no layer");
    bool matched = request.keepDense.empty();
    for (Layer &layer : work.layers)
      if (dense.match(layer.name)) {
        layer.pruned = false;
        matched = true;
      }
    if (!matched)
      warn("--keep-dense matches no layer");
    return work.layers.empty() ? fault("there is no layer to estimate") : Error::success();
  }

  /// Each pattern, at each degree that it can have.
  Expected<Findings> listPatterns() const {
    Findings findings;
    bool usesDegrees = request.sparsities.empty();
    for (StringRef text : request.patterns) {
      HKC_LET(pattern, asOption("--pattern", Pattern::parse(text)));
      usesDegrees |= pattern.hasDegree();
      if (!pattern.hasDegree() || request.sparsities.empty()) {
        findings.rows.push_back({pattern});
        continue;
      }
      for (StringRef degree : request.sparsities) {
        HKC_LET(sparsity, asOption("--sparsity", parseShare(degree)));
        pattern.sparsity = sparsity;
        findings.rows.push_back({pattern});
      }
    }
    if (!usesDegrees)
      return usageError("--sparsity is for csr and block patterns; the others fix their own");
    return findings;
  }

  const Request &request;
  Workload work;
  std::vector<std::unique_ptr<MemoryBuffer>> checkpoints;
};
} // namespace

Error run(const Request &request) {
  if (!request.printChip)
    return Command(request).run();
  std::string description = describeChip(request.chip);
  if (description.empty())
    return usageError("--print-chip needs --chip, one of " + listChips());
  return writeFiles({{"-", description}});
}

} // namespace hkc::roofline
