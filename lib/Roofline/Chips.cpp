// The built-in chips, and users' descriptions of their own.

#include "Table.h"

#include "hkc/Bundle/Expr.h"
#include "hkc/Host/Errors.h"
#include "hkc/Host/Files.h"
#include "hkc/Roofline/Model.h"

#include "llvm/Support/FormatVariadic.h"

using namespace llvm;

namespace hkc::roofline {

constexpr int64_t kChipVersion = 1;

// Vector units take narrow types at the rate of their packed multiply-adds.
constexpr StringLiteral kCdna3 = R"(
    {"name": "matrix", "patterns": ["dense", "block:16x16"],
     "tflops": {"f64": 163.4, "f32": 163.4, "f16": 1307.4, "bf16": 1307.4, "f8": 2614.9, "i8": 2614.9}},
    {"name": "sparse matrix", "patterns": ["2:4"],
     "tflops": {"f16": 1307.4, "bf16": 1307.4, "f8": 2614.9, "i8": 2614.9}},
    {"name": "vector", "patterns": ["csr"],
     "tflops": {"f64": 81.7, "f32": 163.4, "f16": 163.4, "bf16": 163.4, "f8": 163.4, "i8": 163.4}})";
constexpr StringLiteral kCdna4 = R"(
    {"name": "matrix", "patterns": ["dense", "block:16x16"],
     "tflops": {"f64": 78.6, "f32": 157.3, "f16": 2516.6, "bf16": 2516.6, "f8": 5033.2, "i8": 5033.2,
                "f4e2m1": 10066.3}},
    {"name": "sparse matrix", "patterns": ["2:4"],
     "tflops": {"f16": 2516.6, "bf16": 2516.6, "f8": 5033.2, "i8": 5033.2}},
    {"name": "vector", "patterns": ["csr"],
     "tflops": {"f64": 78.6, "f32": 157.3, "f16": 157.3, "bf16": 157.3, "f8": 157.3, "i8": 157.3,
                "f4e2m1": 157.3}})";
constexpr StringLiteral kHopper = R"(
    {"name": "matrix", "patterns": ["dense", "block:8x16"],
     "tflops": {"f64": 66.9, "f16": 989.4, "bf16": 989.4, "f8": 1978.9, "i8": 1978.9}},
    {"name": "sparse matrix", "patterns": ["2:4"],
     "tflops": {"f16": 989.4, "bf16": 989.4, "f8": 1978.9, "i8": 1978.9}},
    {"name": "vector", "patterns": ["csr"],
     "tflops": {"f64": 33.5, "f32": 66.9, "f16": 133.8, "bf16": 133.8, "f8": 133.8, "i8": 133.8}})";

// Each of these is the compute units, times the boost clock, times what a unit does in a clock.
constexpr StringLiteral kMi210 = R"(
    {"name": "matrix", "patterns": ["dense", "block:16x16"],
     "tflops": {"f64": 45.3, "f32": 45.3, "f16": 181.0, "bf16": 181.0, "i8": 181.0}},
    {"name": "vector", "patterns": ["csr"],
     "tflops": {"f64": 22.6, "f32": 45.3, "f16": 45.3, "bf16": 45.3, "i8": 45.3}})";
// One of its two dies, which HIP shows as a device.
constexpr StringLiteral kMi250x = R"(
    {"name": "matrix", "patterns": ["dense", "block:16x16"],
     "tflops": {"f64": 47.9, "f32": 47.9, "f16": 191.5, "bf16": 191.5, "i8": 191.5}},
    {"name": "vector", "patterns": ["csr"],
     "tflops": {"f64": 23.9, "f32": 47.9, "f16": 47.9, "bf16": 47.9, "i8": 47.9}})";
constexpr StringLiteral kRx7900xtx = R"(
    {"name": "matrix", "patterns": ["dense", "block:16x16"],
     "tflops": {"f16": 122.9, "bf16": 122.9, "i8": 122.9}},
    {"name": "vector", "patterns": ["csr"],
     "tflops": {"f32": 61.4, "f16": 122.9, "bf16": 122.9, "i8": 122.9}})";
constexpr StringLiteral kStrixHalo = R"(
    {"name": "matrix", "patterns": ["dense", "block:16x16"],
     "tflops": {"f16": 59.4, "bf16": 59.4, "i8": 59.4}},
    {"name": "vector", "patterns": ["csr"],
     "tflops": {"f32": 29.7, "f16": 59.4, "bf16": 59.4, "i8": 59.4}})";
constexpr StringLiteral kRx9070xt = R"(
    {"name": "matrix", "patterns": ["dense", "block:16x16"],
     "tflops": {"f16": 194.6, "bf16": 194.6, "i8": 389.3, "f8": 389.3}},
    {"name": "sparse matrix", "patterns": ["2:4"],
     "tflops": {"f16": 194.6, "bf16": 194.6, "i8": 389.3, "f8": 389.3}},
    {"name": "vector", "patterns": ["csr"],
     "tflops": {"f32": 48.7, "f16": 97.3, "bf16": 97.3, "f8": 97.3, "i8": 97.3}})";
constexpr StringLiteral kA100 = R"(
    {"name": "matrix", "patterns": ["dense", "block:8x16"],
     "tflops": {"f64": 19.5, "f16": 311.9, "bf16": 311.9, "i8": 623.7}},
    {"name": "sparse matrix", "patterns": ["2:4"],
     "tflops": {"f16": 311.9, "bf16": 311.9, "i8": 623.7}},
    {"name": "vector", "patterns": ["csr"],
     "tflops": {"f64": 9.7, "f32": 19.5, "f16": 78.0, "bf16": 39.0, "i8": 78.0}})";
// With f32 accumulators, as here, GeForce cards multiply 16-bit and 8-bit floats at half rate.
constexpr StringLiteral kRtx3090 = R"(
    {"name": "matrix", "patterns": ["dense", "block:8x16"],
     "tflops": {"f16": 71.2, "bf16": 71.2, "i8": 284.7}},
    {"name": "sparse matrix", "patterns": ["2:4"],
     "tflops": {"f16": 71.2, "bf16": 71.2, "i8": 284.7}},
    {"name": "vector", "patterns": ["csr"],
     "tflops": {"f32": 35.6, "f16": 35.6, "bf16": 35.6, "i8": 35.6}})";
constexpr StringLiteral kRtx4090 = R"(
    {"name": "matrix", "patterns": ["dense", "block:8x16"],
     "tflops": {"f16": 165.2, "bf16": 165.2, "i8": 660.6, "f8": 330.3}},
    {"name": "sparse matrix", "patterns": ["2:4"],
     "tflops": {"f16": 165.2, "bf16": 165.2, "i8": 660.6, "f8": 330.3}},
    {"name": "vector", "patterns": ["csr"],
     "tflops": {"f32": 82.6, "f16": 82.6, "bf16": 82.6, "f8": 82.6, "i8": 82.6}})";
constexpr StringLiteral kRtx5090 = R"(
    {"name": "matrix", "patterns": ["dense", "block:8x16"],
     "tflops": {"f16": 209.5, "bf16": 209.5, "i8": 838.0, "f8": 419.0, "f4e2m1": 1676.0}},
    {"name": "sparse matrix", "patterns": ["2:4"],
     "tflops": {"f16": 209.5, "bf16": 209.5, "i8": 838.0, "f8": 419.0, "f4e2m1": 1676.0}},
    {"name": "vector", "patterns": ["csr"],
     "tflops": {"f32": 104.8, "f16": 104.8, "bf16": 104.8, "f8": 104.8, "f4e2m1": 104.8, "i8": 104.8}})";

constexpr StringLiteral kChips[][3] = {{"MI210", "1.6", kMi210},
                                       {"MI250X", "1.6", kMi250x},
                                       {"MI300X", "5.3", kCdna3},
                                       {"MI325X", "6.0", kCdna3},
                                       {"MI355X", "8.0", kCdna4},
                                       {"RX7900XTX", "0.96", kRx7900xtx},
                                       {"Strix-Halo", "0.256", kStrixHalo},
                                       {"RX9070XT", "0.64", kRx9070xt},
                                       {"A100", "2.039", kA100},
                                       {"H100", "3.35", kHopper},
                                       {"H200", "4.8", kHopper},
                                       {"RTX3090", "0.936", kRtx3090},
                                       {"RTX4090", "1.008", kRtx4090},
                                       {"RTX5090", "1.792", kRtx5090}};

std::string listChips() {
  std::vector<std::string> names;
  for (const auto &chip : kChips)
    names.push_back(chip[0].lower());
  return join(names, ", ");
}

std::string describeChip(StringRef name) {
  for (const auto &[own, bandwidth, units] : kChips)
    if (own.equals_insensitive(name))
      return formatv("{{\n  \"version\": {0},\n  \"name\": \"{1}\",\n  \"terabytes_per_second\": "
                     "{2},\n  \"units\": [{3}\n  ]\n}\n",
                     kChipVersion, own, bandwidth, units);
  return {};
}

/// A misspelt key would otherwise be ignored.
static Expected<const json::Object &> objectWith(const json::Value &value, const Twine &what,
                                                 ArrayRef<StringRef> keys) {
  const json::Object *object = value.getAsObject();
  if (!object)
    return fault(what + " must be a JSON object");
  for (StringRef key : make_first_range(*object))
    if (!is_contained(keys, key))
      return fault(what + " has the unknown key '" + printable(key) + "'; its keys are " +
                   join(keys, ", "));
  return *object;
}

static Expected<double> inTeras(std::optional<double> value, const Twine &what) {
  if (!(value >= 1e-12 && value <= 1e12))
    return fault(what + " must be a positive number, from 1e-12 to 1e12");
  return *value * 1e12;
}

static Expected<Unit> parseUnit(const json::Value &value, const std::string &what) {
  HKC_LET(fields, objectWith(value, what, {"name", "patterns", "tflops"}));
  Unit unit{printable(fields.getString("name").value_or(what)), {}, {}};
  const json::Array *patterns = fields.getArray("patterns");
  const json::Object *peaks = fields.getObject("tflops");
  if (!patterns || patterns->empty() || !peaks || peaks->empty())
    return fault(what + " needs a list of 'patterns', and 'tflops' for each of its types");
  for (const json::Value &text : *patterns) {
    HKC_LET(pattern, Pattern::parse(text.getAsString().value_or("")));
    unit.patterns.push_back(pattern);
  }
  for (const auto &[key, peak] : *peaks) {
    std::string type = key.str();
    if (type != "f8" && !bundle::parseType(type))
      return fault(what + " has 'tflops' for '" + printable(type) + "', which is no type");
    HKC_LET(rate, inTeras(peak.getAsNumber(), "'tflops' for " + type + " of " + what));
    unit.peaks[type] = rate;
  }
  return unit;
}

Expected<Chip> parseChip(StringRef text) {
  HKC_LET(decoded, plainText(text));
  HKC_LET(value, parseJson(decoded));
  HKC_LET(fields,
          objectWith(value, "the chip", {"version", "name", "terabytes_per_second", "units"}));
  if (fields.getInteger("version") != kChipVersion)
    return fault("its 'version' must be the number " + Twine(kChipVersion));
  HKC_LET(bandwidth, inTeras(fields.getNumber("terabytes_per_second"), "'terabytes_per_second'"));
  Chip chip{printable(fields.getString("name").value_or("the chip")), bandwidth, {}};
  const json::Array *units = fields.getArray("units");
  if (!units || units->empty())
    return fault("it needs a list of 'units'");
  for (const json::Value &description : *units) {
    HKC_LET(unit, parseUnit(description, "unit " + utostr(chip.units.size() + 1)));
    chip.units.push_back(std::move(unit));
  }
  return chip;
}

} // namespace hkc::roofline
