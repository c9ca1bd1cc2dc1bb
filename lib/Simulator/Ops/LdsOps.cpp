// LDS reads, writes and atomics.

#include "Device/Observer.h"
#include "Device/Transfers.h"
#include "Device/Workgroup.h"

namespace hkc::sim {
namespace {

/// The two-address forms make two accesses.
unsigned countAccesses(const Instruction &in) { return in.opcode->parameters[Stride] ? 2 : 1; }

LdsAccess locate(Wave &wave, const Instruction &in, unsigned which, LdsAccess::Kind kind) {
  LdsAccess access;
  access.kind = kind;
  access.lanes = wave.exec();
  access.bytes = in.opcode->parameters[Bytes];
  unsigned stride = in.opcode->parameters[Stride] * access.bytes;
  uint32_t offset = stride ? stride * (which ? in.offset1 : in.offset0) : in.offset;
  if (in.src[Address]) {
    const Row &base = wave.row(in.src[Address].reg);
    for (unsigned lane = 0; lane < waveSize; ++lane)
      access.addresses[lane] = base[lane] + offset;
  } else {
    for (unsigned lane = 0; lane < waveSize; ++lane)
      access.addresses[lane] = (wave.scalars[reg::m0] & 0xFFFF) + offset + 4 * lane;
  }
  if (wave.observer)
    wave.observer->accessLds(wave, in, access);
  return access;
}

void read(Wave &wave, const Instruction &in) {
  wave.issue(Counter::Lds);
  // The destination may hold the address.
  LdsAccess accesses[2];
  for (unsigned which = 0; which < countAccesses(in); ++which)
    accesses[which] = locate(wave, in, which, LdsAccess::Read);
  for (unsigned which = 0; which < countAccesses(in) && !wave.skipsData; ++which)
    wave.group.lds.read(wave, accesses[which],
                        &wave.row(in.dst.reg + which * accesses[which].bytes / 4),
                        getPlacement(in));
}

/// Each run of 16 lanes fetches a matrix with 16 columns, and each lane receives one column.
template <unsigned Bits>
void readTransposed(Wave &wave, const Instruction &in) {
  if (wave.exec() != allLanes)
    return wave.fail(Fault::IllegalInstruction, "a transposing read needs all lanes active");
  wave.issue(Counter::Lds);
  LdsAccess access = locate(wave, in, 0, LdsAccess::Read);
  if (wave.skipsData)
    return;
  for (unsigned lane = 0; lane < waveSize; ++lane)
    if (access.addresses[lane] % 8)
      return wave.fail(Fault::BadAccess,
                       formatText("lane %u gives a transposing read the LDS address %u, which is "
                                  "not a multiple of 8",
                                  lane, access.addresses[lane]));
  Row fetched[2] = {};
  wave.group.lds.read(wave, access, fetched, 0);
  constexpr unsigned count = 64 / Bits;
  for (unsigned lane = 0; lane < waveSize; ++lane) {
    unsigned column = lane % 16;
    uint64_t value = 0;
    for (unsigned e = 0; e < count; ++e) {
      uint64_t bits = getLane(fetched, lane - column + e * (16 / count) + column / count, 8);
      value |= (bits >> column % count * Bits & lowBits(Bits)) << e * Bits;
    }
    setLane(&wave.row(in.dst.reg), lane, value);
  }
}

void write(Wave &wave, const Instruction &in) {
  wave.issue(Counter::Lds);
  for (unsigned which = 0; which < countAccesses(in); ++which) {
    LdsAccess access = locate(wave, in, which, LdsAccess::Write);
    if (wave.skipsData)
      continue;
    LaneData data;
    for (unsigned lane : Lanes(access.lanes))
      storeLane(&wave.row(in.src[Data0 + which].reg), lane, data[lane], access.bytes,
                in.opcode->parameters[Placement]);
    wave.group.lds.write(wave, access, data, Counter::Lds);
  }
}

void update(Wave &wave, const Instruction &in) {
  wave.issue(Counter::Lds);
  auto operation = Atomic(in.opcode->parameters[Operation]);
  Row old[4];
  for (unsigned which = 0; which < countAccesses(in); ++which) {
    LdsAccess access = locate(wave, in, which, LdsAccess::Update);
    if (wave.skipsData || !wave.group.lds.checkUpdate(wave, access))
      return;
    for (unsigned lane : Lanes(access.lanes)) {
      auto get = [&](const Operand &operand) {
        return operand ? getLane(&wave.row(operand.reg), lane, access.bytes) : 0;
      };
      uint64_t data = get(in.src[Data0 + which]), second = get(in.src[Data1]), before = 0;
      // CDNA's LDS takes the value to compare with first.
      if ((operation == Atomic::CompareSwap || operation == Atomic::CompareSwapFloat) &&
          !isRdna(wave.architecture))
        std::swap(data, second);
      uint8_t *place = wave.group.lds.at(access.addresses[lane]);
      loadLane(old + which * access.bytes / 4, lane, place, access.bytes, 0);
      std::memcpy(&before, place, access.bytes);
      uint64_t after = applyAtomic(operation, access.bytes, before, data, second);
      std::memcpy(place, &after, access.bytes);
      wave.changes += after != before;
    }
  }
  for (unsigned part = 0; part < in.dst.count; ++part)
    wave.writeLanes(in.dst.reg + part, old[part], wave.exec());
}

Opcode &add(OpcodeTable &table, const std::string &name, Handler execute, uint32_t traits,
            unsigned bytes, unsigned placement = 0) {
  Opcode &opcode =
      table.add(name, execute, Unit::Lds, traits & Loads ? traits : traits | NoDestination);
  opcode.parameters[Bytes] = bytes;
  opcode.parameters[Placement] = placement;
  return opcode;
}

void addAtomic(OpcodeTable &table, const std::string &name, const std::string &type,
               Atomic operation, unsigned bytes, unsigned stride = 0) {
  for (bool returns : {false, true}) {
    Opcode &opcode = add(table, "ds_" + name + (returns ? "_rtn_" : "_") + type, update,
                         returns ? Stores | Loads : Stores, bytes);
    opcode.parameters[Operation] = uint8_t(operation);
    opcode.parameters[Stride] = stride;
  }
}

} // namespace

void addLdsOpcodes(OpcodeTable &t) {
  for (unsigned bytes : {1, 2, 4, 8, 12, 16}) {
    std::string bits = std::to_string(8 * bytes);
    add(t, "ds_write_b" + bits, write, Stores, bytes);
    if (bytes >= 4) {
      add(t, "ds_read_b" + bits, read, Loads, bytes);
      continue;
    }
    add(t, "ds_write_b" + bits + "_d16_hi", write, Stores, bytes, HighHalf);
    for (unsigned sign : {0u, unsigned(Signed)}) {
      std::string name = (sign ? "ds_read_i" : "ds_read_u") + bits;
      add(t, name, read, Loads, bytes, sign);
      add(t, name + "_d16", read, Loads, bytes, sign | LowHalf);
      add(t, name + "_d16_hi", read, Loads, bytes, sign | HighHalf);
    }
  }
  add(t, "ds_read_addtid_b32", read, Loads | ReadsM0, 4);
  add(t, "ds_write_addtid_b32", write, Stores | ReadsM0, 4).bind =
      [](Instruction &in, std::span<const Operand> operands, Architecture) {
        in.src[Data0] = operands[0];
        return true;
      };
  add(t, "ds_read_b64_tr_b16", readTransposed<16>, Loads, 8);
  add(t, "ds_read_b64_tr_b8", readTransposed<8>, Loads, 8);
  add(t, "ds_read_b64_tr_b4", readTransposed<4>, Loads, 8);

  for (unsigned bytes : {4, 8}) {
    std::string bits = std::to_string(8 * bytes);
    for (unsigned stride : {1, 64}) {
      std::string pair = stride == 1 ? "2" : "2st64";
      add(t, "ds_read" + pair + "_b" + bits, read, Loads, bytes).parameters[Stride] = stride;
      add(t, "ds_write" + pair + "_b" + bits, write, Stores, bytes).parameters[Stride] = stride;
      addAtomic(t, "wrxchg" + pair, "b" + bits, Atomic::Swap, bytes, stride);
    }
    struct Named {
      const char *name, *type;
      Atomic operation;
    };
    static constexpr Named atomics[] = {{"add", "u", Atomic::Add},
                                        {"sub", "u", Atomic::Subtract},
                                        {"rsub", "u", Atomic::ReverseSubtract},
                                        {"inc", "u", Atomic::Increment},
                                        {"dec", "u", Atomic::Decrement},
                                        {"min", "i", Atomic::SignedMin},
                                        {"max", "i", Atomic::SignedMax},
                                        {"min", "u", Atomic::Min},
                                        {"max", "u", Atomic::Max},
                                        {"and", "b", Atomic::And},
                                        {"or", "b", Atomic::Or},
                                        {"xor", "b", Atomic::Xor},
                                        {"mskor", "b", Atomic::MaskOr},
                                        {"wrxchg", "b", Atomic::Swap},
                                        {"cmpst", "b", Atomic::CompareSwap},
                                        {"cmpst", "f", Atomic::CompareSwapFloat},
                                        {"add", "f", Atomic::FloatAdd},
                                        {"min", "f", Atomic::FloatMin},
                                        {"max", "f", Atomic::FloatMax}};
    for (const Named &atomic : atomics)
      addAtomic(t, atomic.name, atomic.type + bits, atomic.operation, bytes);
  }
  addAtomic(t, "pk_add", "f16", Atomic::AddF16Pair, 4);
  addAtomic(t, "pk_add", "bf16", Atomic::AddBf16Pair, 4);
}

} // namespace hkc::sim
