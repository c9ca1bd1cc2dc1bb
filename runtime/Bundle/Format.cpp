// A manifest as bytes: a header, then records of numbered fields. docs/bundle.md has the format.
//
// A field's number and meaning never change. A new field takes a new number, and its default must
// mean what bundles without it meant.

#include "hkc/Bundle/Manifest.h"

#include <array>
#include <concepts>
#include <limits>
#include <utility>

namespace hkc::bundle {
namespace {

constexpr uint32_t formatVersion = 1;
constexpr size_t versionOffset = 8, checksumOffset = 12, lengthOffset = 16;

/// Calls `field(number, member)` for each member of a record, whether const or not.
template <typename Record, typename Visitor>
void forEachField(Record &r, Visitor field) {
  using T = std::remove_const_t<Record>;
  auto inOrder = [&](auto &...members) {
    uint64_t number = 0;
    (field(++number, members), ...);
  };
  if constexpr (std::same_as<T, Manifest>)
    inOrder(r.producer, r.targets);
  else if constexpr (std::same_as<T, Target>)
    inOrder(r.name, r.entries);
  else if constexpr (std::same_as<T, Entry>)
    inOrder(r.name, r.isProgram, r.isInternal, r.parameters, r.constants, r.requirements,
            r.variants, r.calls, r.messages, r.loops, r.collective, r.chooser, r.jumps);
  else if constexpr (std::same_as<T, Collective>)
    inOrder(r.kind, r.from, r.to);
  else if constexpr (std::same_as<T, Parameter>)
    inOrder(r.name, r.role, r.type, r.shape, r.defaultValue, r.lifetime, r.isSymmetric,
            r.holdsFlags, r.contents);
  else if constexpr (std::same_as<T, Lifetime>)
    inOrder(r.first, r.last);
  else if constexpr (std::same_as<T, NamedInteger>)
    inOrder(r.name, r.value);
  else if constexpr (std::same_as<T, Requirement>)
    inOrder(r.condition, r.text);
  else if constexpr (std::same_as<T, Variant>)
    inOrder(r.facts, r.conditions, r.code, r.symbol, r.arguments, r.grid, r.threads,
            r.dynamicSharedBytes, r.loops, r.workgroupsPerUnit, r.clusterSize, r.tileSizes,
            r.schedule, r.task, r.domains, r.residency, r.roles, r.reachesPeers, r.callsRoll,
            r.cubin, r.choice, r.call);
  else if constexpr (std::same_as<T, Task>)
    inOrder(r.number, r.pointsAtOnce, r.isBarrier, r.indices, r.accesses);
  else if constexpr (std::same_as<T, Access>)
    inOrder(r.parameter, r.writes, r.indices, r.streamDim);
  else if constexpr (std::same_as<T, Facts>)
    inOrder(r.tensors, r.narrow);
  else if constexpr (std::same_as<T, TensorFacts>)
    inOrder(r.unitDim, r.aligned, r.small);
  else if constexpr (std::same_as<T, LaunchArgument>)
    inOrder(r.kind, r.parameter, r.dim, r.mapDims, r.box, r.swizzleBytes);
  else if constexpr (std::same_as<T, GridRange>)
    inOrder(r.lower, r.upper, r.step);
  else if constexpr (std::same_as<T, Loop>)
    inOrder(r.lower, r.upper, r.step, r.isBranch, r.elements);
  else if constexpr (std::same_as<T, Jump>)
    inOrder(r.place, r.loops, r.breaks);
  else if constexpr (std::same_as<T, Call>)
    inOrder(r.callee, r.arguments, r.loops, r.meets, r.team, r.share);
  else if constexpr (std::same_as<T, Call::Argument>)
    inOrder(r.tensor, r.value, r.views);
  else if constexpr (std::same_as<T, View>)
    inOrder(r.slices, r.kind, r.shape, r.order);
  else if constexpr (std::same_as<T, Slice>)
    inOrder(r.start, r.count, r.step, r.isKept);
  else if constexpr (std::same_as<T, Message>)
    inOrder(r.isAssertion, r.position, r.text, r.values);
  else if constexpr (std::same_as<T, Expr>)
    inOrder(r.nodes);
  else
    inOrder(r.op, r.type, r.operands, r.value);
}

template <typename T>
concept Number = std::is_integral_v<T> || std::is_enum_v<T>;
template <typename T>
concept List = std::same_as<T, std::vector<typename T::value_type>>;
template <typename T>
concept Optional = std::same_as<T, std::optional<typename T::value_type>>;

template <Number T>
bool isValid(int64_t value) {
  if constexpr (std::same_as<T, HkcType>)
    return isType(value);
  else if constexpr (std::same_as<T, HkcRole>)
    return value >= 0 && value <= HKC_ROLE_LOG;
  else if constexpr (std::same_as<T, Op>)
    return value >= 0 && value <= int64_t(Op::Erfc);
  else if constexpr (std::same_as<T, LaunchArgument::Kind>)
    return value >= 0 && value <= int64_t(LaunchArgument::Kind::Bound);
  else if constexpr (std::same_as<T, View::Kind>)
    return value >= 0 && value <= int64_t(View::Kind::Permute);
  else if constexpr (std::same_as<T, Residency>)
    return value >= 0 && value <= int64_t(Residency::Points);
  else if constexpr (std::same_as<T, Collective::Kind>)
    return value >= 0 && value <= int64_t(Collective::Kind::AllToAll);
  else
    return int64_t(T(value)) == value;
}

/// CRC-32 as in zlib, which the runtime does not link so that it runs on any machine.
uint32_t checksum(std::string_view bytes) {
  static constexpr auto table = [] {
    std::array<uint32_t, 256> entries{};
    for (uint32_t i = 0; i < entries.size(); ++i) {
      entries[i] = i;
      for (int bit = 0; bit < 8; ++bit)
        entries[i] = (entries[i] >> 1) ^ (entries[i] & 1 ? 0xEDB88320 : 0);
    }
    return entries;
  }();
  uint32_t sum = ~0U;
  for (char byte : bytes)
    sum = (sum >> 8) ^ table[(sum ^ uint8_t(byte)) & 0xFF];
  return ~sum;
}

void putFixed(std::string &out, uint64_t value, int bytes) {
  for (int i = 0; i < bytes; ++i)
    out += char(value >> (8 * i));
}

uint64_t getFixed(std::string_view in, size_t offset, int bytes) {
  uint64_t value = 0;
  for (int i = 0; i < bytes; ++i)
    value |= uint64_t(uint8_t(in[offset + i])) << (8 * i);
  return value;
}

void putVarint(std::string &out, uint64_t value) {
  for (; value >= 0x80; value >>= 7)
    out += char(value | 0x80);
  out += char(value);
}

bool takeVarint(std::string_view &in, uint64_t &value) {
  value = 0;
  for (int shift = 0; shift < 64 && !in.empty(); shift += 7) {
    auto byte = uint8_t(in.front());
    in.remove_prefix(1);
    value |= uint64_t(byte & 0x7F) << shift;
    if (byte < 0x80)
      return true;
  }
  return false;
}

template <typename T>
std::string encode(const T &value);

template <typename T>
void putField(std::string &out, uint64_t number, const T &value) {
  if constexpr (List<T>) {
    for (const auto &element : value)
      putField(out, number, element);
  } else if constexpr (Optional<T>) {
    if (value)
      putField(out, number, *value);
  } else {
    std::string payload = encode(value);
    putVarint(out, number);
    putVarint(out, payload.size());
    out += payload;
  }
}

template <typename T>
std::string encode(const T &value) {
  std::string out;
  if constexpr (Number<T>)
    putVarint(out, uint64_t(int64_t(value)));
  else if constexpr (std::same_as<T, std::string>)
    out = value;
  else
    forEachField(value, [&](uint64_t number, auto &member) { putField(out, number, member); });
  return out;
}

enum class Outcome : uint8_t { Read, Malformed, Unknown, TooMany };

/// An empty record takes two bytes in the file, and hundreds in memory.
constexpr size_t mostRecords = 1 << 20;

template <typename T>
Outcome decode(std::string_view in, T &value, size_t &records) {
  if constexpr (List<T>) {
    return ++records > mostRecords ? Outcome::TooMany : decode(in, value.emplace_back(), records);
  } else if constexpr (Optional<T>) {
    return decode(in, value.emplace(), records);
  } else if constexpr (std::same_as<T, std::string>) {
    value = in;
  } else if constexpr (Number<T>) {
    uint64_t bits = 0;
    if (!takeVarint(in, bits) || !in.empty())
      return Outcome::Malformed;
    if (!isValid<T>(int64_t(bits)))
      return Outcome::Unknown;
    value = T(bits);
  } else {
    while (!in.empty()) {
      uint64_t number = 0, length = 0;
      if (!takeVarint(in, number) || !takeVarint(in, length) || length > in.size())
        return Outcome::Malformed;
      Outcome outcome = Outcome::Unknown;
      forEachField(value, [&](uint64_t candidate, auto &member) {
        if (candidate == number)
          outcome = decode(in.substr(0, length), member, records);
      });
      if (outcome != Outcome::Read)
        return outcome;
      in.remove_prefix(length);
    }
  }
  return Outcome::Read;
}

} // namespace

Status writeBundle(const Manifest &manifest, std::string &bytes) {
  HKC_TRY(verify(manifest));
  std::string body = encode(manifest);
  bytes = bundleMagic;
  putFixed(bytes, formatVersion, 4);
  putFixed(bytes, checksum(body), 4);
  putFixed(bytes, body.size(), 8);
  bytes += body;
  return {};
}

Status readBundle(std::string_view bytes, Manifest &manifest) {
  if (!bytes.starts_with(bundleMagic))
    return fail(HKC_ERROR_BUNDLE, "this is not an hkc bundle");
  if (bytes.size() < bundleHeaderBytes)
    return fail(HKC_ERROR_BUNDLE, "the bundle is damaged: it is cut short in its header");
  uint64_t version = getFixed(bytes, versionOffset, 4), length = getFixed(bytes, lengthOffset, 8);
  if (version == 0 || version > formatVersion)
    return fail(HKC_ERROR_BUNDLE, "the bundle has format version ", version,
                ", and this runtime reads up to version ", formatVersion, "; update hkc");
  std::string_view body = bytes.substr(bundleHeaderBytes);
  if (body.size() != length)
    return fail(HKC_ERROR_BUNDLE, "the bundle is damaged: it ",
                body.size() < length ? "is cut short" : "is too long", ", with ", body.size(),
                " bytes after its header instead of ", length);
  if (checksum(body) != getFixed(bytes, checksumOffset, 4))
    return fail(HKC_ERROR_BUNDLE, "the bundle is damaged: its checksum is wrong");

  Manifest read;
  size_t records = 0;
  Outcome outcome = decode(body, read, records);
  if (outcome == Outcome::TooMany)
    return fail(HKC_ERROR_BUNDLE, "the bundle is over the limit of ", mostRecords, " records");
  if (outcome == Outcome::Malformed)
    return fail(HKC_ERROR_BUNDLE, "the bundle is damaged: a record is malformed");
  if (outcome == Outcome::Unknown)
    return fail(HKC_ERROR_BUNDLE, "the bundle, written by '", read.producer,
                "', uses a feature that this runtime lacks; update hkc");
  HKC_TRY(verify(read));
  manifest = std::move(read);
  return {};
}

} // namespace hkc::bundle
