// Buffer, global, flat, scratch and scalar memory instructions. Each works out its lanes'
// addresses, turns them into checked host pointers, and then moves the data.

#include "Device/Observer.h"
#include "Device/Transfers.h"
#include "Device/Visibility.h"
#include "Device/Workgroup.h"

#include <atomic>

namespace hkc::sim {
namespace {

struct BufferDescriptor {
  uint64_t base;
  uint32_t stride, records;
  bool swizzled, addsLane, checksOffset = true;

  BufferDescriptor(const Wave &wave, const Operand &operand) {
    const uint32_t *words = &wave.scalars[operand.reg];
    base = wave.getPair(operand.reg) & lowBits(48);
    stride = words[1] >> 16 & lowBits(14);
    swizzled = words[1] >> 31;
    addsLane = words[3] >> 23 & 1;
    // A descriptor with no data format is unbound: every access is out of range.
    bool isBound = addsLane || (words[3] >> 15 & 15);
    records = isBound ? words[2] : 0;
    if (isRdna(wave.architecture)) {
      swizzled = words[1] >> 30;
      checksOffset = (words[3] >> 28 & 3) == 3;
    }
  }
};

/// An instruction's accesses, ready to be made.
struct Transfer : MemoryAccess {
  /// Lanes that a buffer's range check cuts short, or off, and the bytes that they keep.
  uint64_t clipped = 0;
  uint8_t kept[waveSize];
  /// Lanes whose address is in LDS, and those already pointing into private memory.
  uint64_t shared = 0, local = 0;

  unsigned getBytes(unsigned lane) const { return clipped >> lane & 1 ? kept[lane] : bytes; }
};

void locatePrivate(Wave &wave, Transfer &transfer, unsigned lane, uint32_t offset) {
  unsigned size = wave.launch.kernel->privateBytes;
  if (uint64_t(offset) + transfer.bytes > size)
    return wave.fail(Fault::BadAccess,
                     formatText("lane %u accesses %u bytes at offset %d of its %u bytes of private "
                                "memory",
                                lane, transfer.bytes, int32_t(offset), size));
  transfer.addresses[lane] = toAddress(wave.privateMemory) + uint64_t(lane) * size + offset;
  transfer.local |= uint64_t(1) << lane;
}

void locateInBuffer(Wave &wave, const Instruction &in, Transfer &transfer) {
  BufferDescriptor buffer(wave, in.src[Base]);
  bool isIndexed = in.idxen || buffer.addsLane;
  static constexpr Row zeros = {};
  const Row &indices = in.idxen ? wave.row(in.src[Address].reg) : zeros;
  const Row &offsets = in.offen ? wave.row(in.src[Address].reg + in.idxen) : zeros;
  uint32_t scalarOffset = wave.readScalar(in.src[ScalarOffset]), furthest = 0;
  // gfx90a's private memory. What the base and the scalar offset count, they count for all lanes.
  if (buffer.swizzled && buffer.addsLane && !in.idxen && buffer.base >> 32 == 0) {
    for (unsigned lane : Lanes(transfer.lanes))
      locatePrivate(wave, transfer, lane,
                    (buffer.base + scalarOffset) / waveSize + offsets[lane] + in.offset);
    return;
  }
  // With no index the chip ignores the swizzle: HipKittens' GEMMs set it, and read linearly.
  if (buffer.swizzled && isIndexed)
    return wave.fail(Fault::UnknownOpcode,
                     "the simulator does not implement indexed accesses to swizzled buffers");
  if (!buffer.checksOffset && !isIndexed)
    return wave.fail(Fault::UnknownOpcode,
                     "of RDNA's range checks, the simulator implements only that of the offset");
  // The manuals leave the scalar offset out of the range check, but both chips count it.
  int64_t limit = int64_t(buffer.records) - scalarOffset;
  for (unsigned lane = 0; lane < waveSize; ++lane) {
    uint32_t offset = offsets[lane] + in.offset;
    furthest = std::max(furthest, offset);
    transfer.addresses[lane] = buffer.base + scalarOffset + offset;
  }
  if (!isIndexed && int64_t(furthest) + transfer.bytes <= limit)
    return;

  unsigned piece = in.is(Updates) ? transfer.bytes : std::min(transfer.bytes, 4u);
  for (unsigned lane : Lanes(transfer.lanes)) {
    int64_t room = limit - uint32_t(offsets[lane] + in.offset);
    if (isIndexed) {
      uint64_t index = uint64_t(indices[lane]) + (buffer.addsLane ? lane : 0);
      transfer.addresses[lane] += index * buffer.stride;
      room = index < buffer.records ? transfer.bytes : 0;
    }
    if (room >= transfer.bytes)
      continue;
    transfer.clipped |= uint64_t(1) << lane;
    transfer.kept[lane] = std::max<int64_t>(room, 0) / piece * piece;
    if (transfer.kept[lane] == 0)
      transfer.lanes &= ~(uint64_t(1) << lane);
  }
}

void locateFlat(Wave &wave, const Instruction &in, Transfer &transfer) {
  uint64_t base = wave.readScalar(in.src[Base]) + in.offset;
  const Operand &address = in.src[Address];
  const Row *rows = address ? &wave.row(address.reg) : nullptr;
  if (address.count == 2)
    for (unsigned lane = 0; lane < waveSize; ++lane)
      transfer.addresses[lane] = base + getLane(rows, lane, 8);
  else if (address.count == 1)
    for (unsigned lane = 0; lane < waveSize; ++lane)
      transfer.addresses[lane] = base + rows[0][lane];
  else
    std::ranges::fill(transfer.addresses, base);

  if (!in.is(Private | Flat))
    return;
  for (unsigned lane : Lanes(transfer.lanes)) {
    uint32_t aperture = transfer.addresses[lane] >> 32;
    if (in.is(Private) || aperture == privateAperture)
      locatePrivate(wave, transfer, lane, transfer.addresses[lane]);
    else if (aperture == sharedAperture)
      transfer.shared |= uint64_t(1) << lane;
  }
}

bool checkAllocated(Wave &wave, const Instruction &in, const Transfer &transfer) {
  const AddressMap &map = *wave.launch.memory;
  Range range;
  for (unsigned lane : Lanes(transfer.lanes)) {
    uint64_t address = transfer.addresses[lane];
    unsigned bytes = transfer.getBytes(lane);
    if (!range.contains(address, bytes))
      range = map.find(address);
    if (range.contains(address, bytes))
      continue;
    // There are no narrower atomics, so code that needs one takes the word around its element.
    bool isAtomicWord =
        (in.is(Updates) || (in.is(Loads) && (in.sc0 || in.sc1))) && bytes == 4 && address % 4 == 0;
    if (isAtomicWord && (range.size() || map.find(address + 1).size() ||
                         map.find(address + 2).size() || map.find(address + 3).size()))
      continue;
    wave.fail(Fault::BadAccess, formatText("lane %u %s %u bytes at 0x%lx, %s", lane,
                                           in.is(Stores) ? "writes" : "reads", bytes, address,
                                           map.describe(address, bytes).c_str()));
    return false;
  }
  return true;
}

/// False if there is no data to move. Afterwards `lanes` has the global and the private lanes.
bool prepare(Wave &wave, const Instruction &in, Transfer &transfer) {
  transfer.lanes = wave.exec();
  transfer.bytes = in.opcode->parameters[Bytes];
  if (in.is(Buffer))
    locateInBuffer(wave, in, transfer);
  else
    locateFlat(wave, in, transfer);
  transfer.lanes &= ~(transfer.shared | transfer.local);
  // A flat access raises both counters, but the one that it does not use can drop at once.
  bool onlyShared = transfer.shared && transfer.shared == wave.exec();
  if (transfer.shared && !onlyShared)
    wave.issue(Counter::Lds);
  wave.issue(onlyShared ? Counter::Lds : getCounter(in, wave.architecture));
  if (wave.observer)
    wave.observer->accessMemory(wave, in, transfer);
  if (wave.skipsData || wave.state == Wave::State::Faulted || !checkAllocated(wave, in, transfer))
    return false;
  if (transfer.lanes && in.is(Loads)) {
    ++wave.memoryReads;
    wave.polls += in.sc0 || in.sc1;
  }
  transfer.lanes |= transfer.local;
  return true;
}

LdsAccess getSharedPart(const Transfer &transfer, LdsAccess::Kind kind) {
  LdsAccess access;
  access.kind = kind;
  access.lanes = transfer.shared;
  access.bytes = transfer.bytes;
  std::ranges::copy(transfer.addresses, access.addresses.lanes);
  return access;
}

/// Null if the launch is not watched. A lane that a buffer cuts short is not watched either.
Visibility *getWatcher(Wave &wave, Transfer &transfer, uint64_t &lanes) {
  lanes = std::exchange(transfer.lanes, transfer.lanes & ~(transfer.clipped | transfer.local));
  return wave.group.visibility.get();
}

void noteRead(Wave &wave, const Instruction &in, Transfer &transfer) {
  uint64_t lanes = 0;
  if (Visibility *visibility = getWatcher(wave, transfer, lanes))
    visibility->read(wave, in, transfer);
  transfer.lanes = lanes;
}

void noteWrite(Wave &wave, const Instruction &in, Transfer &transfer) {
  uint64_t lanes = 0;
  if (Visibility *visibility = getWatcher(wave, transfer, lanes))
    visibility->write(wave, in, transfer,
                      Atomic(in.opcode->parameters[Operation]) == Atomic::CompareSwap);
  transfer.lanes = lanes;
}

void load(Wave &wave, const Instruction &in) {
  Transfer transfer;
  if (!prepare(wave, in, transfer))
    return;
  Row *rows = &wave.row(in.dst.reg);
  unsigned placement = getPlacement(in);
  static constexpr uint8_t zeros[16] = {};
  for (unsigned lane : Lanes(transfer.clipped))
    loadLane(rows, lane, zeros, transfer.bytes, placement);
  for (unsigned lane : Lanes(transfer.lanes))
    loadLane(rows, lane, toPointer(transfer.addresses[lane]), transfer.getBytes(lane), placement);
  if (transfer.shared)
    wave.group.lds.read(wave, getSharedPart(transfer, LdsAccess::Read), rows, placement);
  if (in.sc1)
    std::atomic_thread_fence(std::memory_order_acquire);
  noteRead(wave, in, transfer);
}

void loadToLds(Wave &wave, const Instruction &in) {
  Transfer transfer;
  if (!prepare(wave, in, transfer))
    return;
  LdsAccess access;
  access.kind = LdsAccess::Write;
  access.lanes = wave.exec();
  access.bytes = std::max(transfer.bytes, 4u);
  unsigned addressBits = wave.architecture == Architecture::Gfx950 ? 18 : 16;
  uint32_t start = (wave.scalars[reg::m0] & lowBits(addressBits)) + in.offset;
  for (unsigned lane = 0; lane < waveSize; ++lane)
    access.addresses[lane] = start + lane * (transfer.bytes > 4 ? 16 : 4);

  LaneData data = {};
  for (unsigned lane : Lanes(transfer.lanes)) {
    const uint8_t *from = toPointer(transfer.addresses[lane]);
    unsigned bytes = transfer.getBytes(lane);
    if (bytes == 16) {
      std::memcpy(data[lane], from, 16);
    } else {
      Row rows[3];
      loadLane(rows, lane, from, bytes, in.opcode->parameters[Placement]);
      storeLane(rows, lane, data[lane], std::max(bytes, 4u), 0);
    }
  }
  wave.group.lds.write(wave, access, data, Counter::Vm);
  noteRead(wave, in, transfer);
}

void store(Wave &wave, const Instruction &in) {
  Transfer transfer;
  if (!prepare(wave, in, transfer))
    return;
  noteWrite(wave, in, transfer);
  if (in.sc1)
    std::atomic_thread_fence(std::memory_order_release);
  const Row *rows = &wave.row(in.src[Data0].reg);
  unsigned placement = in.opcode->parameters[Placement];
  wave.changes += transfer.lanes != 0;
  for (unsigned lane : Lanes(transfer.lanes))
    storeLane(rows, lane, toPointer(transfer.addresses[lane]), transfer.getBytes(lane), placement);
  if (transfer.shared) {
    LaneData data;
    for (unsigned lane : Lanes(transfer.shared))
      storeLane(rows, lane, data[lane], transfer.bytes, placement);
    wave.group.lds.write(wave, getSharedPart(transfer, LdsAccess::Write), data, Counter::Lds);
  }
}

template <typename Bits>
uint64_t updateAtomically(Wave &wave, uint8_t *place, Atomic operation, uint64_t data,
                          uint64_t second) {
  std::atomic_ref<Bits> cell(*reinterpret_cast<Bits *>(place));
  Bits old = cell.load(), updated;
  do
    updated = applyAtomic(operation, sizeof(Bits), old, data, second);
  while (updated != old && !cell.compare_exchange_weak(old, updated));
  wave.changes += updated != old;
  return old;
}

void update(Wave &wave, const Instruction &in) {
  Transfer transfer;
  if (!prepare(wave, in, transfer))
    return;
  if (transfer.shared &&
      !wave.group.lds.checkUpdate(wave, getSharedPart(transfer, LdsAccess::Update)))
    return;
  auto operation = Atomic(in.opcode->parameters[Operation]);
  unsigned bytes = transfer.bytes;
  const Row *rows = &wave.row(in.src[Data0].reg);
  Row old[2] = {};
  noteWrite(wave, in, transfer);
  for (unsigned lane : Lanes(transfer.lanes | transfer.shared)) {
    uint64_t address = transfer.addresses[lane];
    if (address % bytes)
      return wave.fail(Fault::BadAccess,
                       formatText("lane %u makes a %u-byte atomic access at 0x%lx, which is not "
                                  "aligned",
                                  lane, bytes, address));
    uint8_t *place = transfer.shared >> lane & 1 ? wave.group.lds.at(address) : toPointer(address);
    uint64_t data = getLane(rows, lane, bytes);
    uint64_t second = operation == Atomic::CompareSwap ? getLane(rows + bytes / 4, lane, bytes) : 0;
    setLane(old, lane,
            bytes == 8 ? updateAtomically<uint64_t>(wave, place, operation, data, second)
                       : updateAtomically<uint32_t>(wave, place, operation, data, second));
  }
  for (unsigned part = 0; part < in.dst.count; ++part)
    wave.writeLanes(in.dst.reg + part, old[part], wave.exec());
  if (in.is(Loads))
    noteRead(wave, in, transfer);
}

/// Gives the bytes at which a scalar instruction points, less those beyond its buffer.
Range locateScalars(Wave &wave, const Instruction &in, unsigned wanted) {
  wave.issue(Counter::ScalarMemory);
  uint64_t offset = wave.readScalar(in.src[1]) + in.offset, address = wave.getPair(in.src[0].reg);
  uint64_t bytes = wanted;
  if (in.is(Buffer)) {
    BufferDescriptor buffer(wave, in.src[0]);
    address = buffer.base;
    bytes = std::min(bytes, (buffer.records - std::min<uint64_t>(offset, buffer.records)) & ~3);
  }
  address = (address + offset) & -uint64_t(std::min(wanted, 4u));
  if (wave.observer && bytes)
    wave.observer->accessScalars(wave, in, address, bytes);
  return {address, address + bytes};
}

/// Scalar stores and atomics.
void storeScalars(Wave &wave, const Instruction &in) {
  auto operation = Atomic(in.opcode->parameters[Operation]);
  unsigned wanted = in.opcode->parameters[Bytes];
  Range target = locateScalars(wave, in, wanted);
  uint64_t address = target.begin, bytes = target.size(), old = 0;
  if (wave.skipsData)
    return;
  if (bytes && !wave.launch.memory->find(address).contains(address, bytes))
    return wave.fail(Fault::BadAccess,
                     formatText("the wave writes %lu bytes at 0x%lx, %s", bytes, address,
                                wave.launch.memory->describe(address, bytes).c_str()));
  unsigned data = in.src[2].reg;
  if (!in.is(Updates)) {
    std::copy_n(&wave.scalars[data], bytes / 4, std::bit_cast<uint32_t *>(address));
    ++wave.changes;
  } else if (address % wanted) {
    return wave.fail(
        Fault::BadAccess,
        formatText("the wave makes a %u-byte atomic access at 0x%lx, which is not aligned", wanted,
                   address));
  } else if (bytes == wanted) {
    old = wanted == 8 ? updateAtomically<uint64_t>(wave, toPointer(address), operation,
                                                   wave.getPair(data), wave.getPair(data + 2))
                      : updateAtomically<uint32_t>(wave, toPointer(address), operation,
                                                   wave.scalars[data], wave.scalars[data + 1]);
  }
  if (!in.is(Loads))
    return;
  wave.writeScalar(in.dst, old);
  ++wave.memoryReads;
  ++wave.polls;
}

void loadScalars(Wave &wave, const Instruction &in) {
  unsigned narrow = in.opcode->parameters[Bytes], wanted = narrow ? narrow : 4 * in.dst.count;
  Range source = locateScalars(wave, in, wanted);
  uint64_t address = source.begin, bytes = source.size();
  uint32_t values[16] = {};
  if (bytes) {
    // Compilers widen scalar loads past the end of an object, and ignore the excess.
    Range range = wave.launch.memory->find(address);
    if (!range.contains(address, 1))
      range = wave.launch.memory->find(address + 3);
    if (range.begin == range.end)
      return wave.fail(Fault::BadAccess,
                       formatText("the wave reads %lu bytes at 0x%lx, %s", bytes, address,
                                  wave.launch.memory->describe(address, bytes).c_str()));
    std::fill_n(values, bytes / 4, poison);
    std::memcpy(values, toPointer(address), std::min(bytes, range.end - address));
    // Only the first word is sure to be wanted.
    if (wave.group.visibility)
      wave.group.visibility->read(wave, in, {{address}, 1, std::min(wanted, 4u)});
  }
  ++wave.memoryReads;
  wave.polls += in.sc0;
  if (in.opcode->parameters[Placement] & Signed)
    values[0] = signExtend(values[0], 8 * narrow);
  std::copy_n(values, in.dst.count, &wave.scalars[in.dst.reg]);
}

/// Data never waits in a cache here, but what these would have done is recorded.
template <auto Record, Counter Raised = Counter::Vm>
void maintainCaches(Wave &wave, const Instruction &in) {
  if (Raised != Counter::None)
    wave.issue(Raised);
  if (Visibility *visibility = wave.group.visibility.get())
    (visibility->*Record)(wave, in);
  std::atomic_thread_fence(std::memory_order_seq_cst);
}

/// buffer_*: [data], address, descriptor, offset.
bool bindBuffer(Instruction &in, std::span<const Operand> operands, Architecture) {
  if (operands.size() != (in.lds ? 3 : 4) || (in.lds && in.is(Stores)))
    return false;
  auto last = operands.last(3);
  in.src[Address] = last[0];
  in.src[Base] = last[1];
  in.src[ScalarOffset] = last[2];
  if (in.lds) {
    in.execute = loadToLds;
    in.traits |= ToLds | ReadsM0;
  } else if (!in.is(Stores)) {
    in.dst = operands[0];
  } else {
    in.src[Data0] = operands[0];
    if (in.is(Updates) && in.sc0) {
      in.traits |= Loads;
      in.dst = operands[0];
      in.dst.count = in.opcode->parameters[Bytes] / 4;
    }
  }
  return true;
}

/// global_*, scratch_* and flat_*: [destination], address, [data], and a base unless flat.
bool bindFlat(Instruction &in, std::span<const Operand> operands, Architecture) {
  if (in.is(Updates) && in.sc0)
    in.traits |= Loads;
  Operand *places[] = {in.is(Loads) && !in.is(ToLds) ? &in.dst : nullptr, &in.src[Address],
                       in.is(Stores) ? &in.src[Data0] : nullptr,
                       in.is(Flat) ? nullptr : &in.src[Base]};
  size_t next = 0;
  for (Operand *place : places)
    if (place) {
      if (next == operands.size())
        return false;
      *place = operands[next++];
    }
  return next == operands.size();
}

/// Data, a base and an offset.
bool bindScalarStore(Instruction &in, std::span<const Operand> operands, Architecture) {
  if (operands.size() != 3)
    return false;
  for (unsigned position : {1, 2, 0})
    in.src[in.numSources++] = operands[position];
  if (in.is(Updates) && in.sc0) {
    in.traits |= Loads;
    in.dst = operands[0];
    in.dst.count = in.opcode->parameters[Bytes] / 4;
  }
  return true;
}

void addScalarStore(OpcodeTable &table, const std::string &name, unsigned bytes,
                    Atomic operation = Atomic::None) {
  uint32_t traits = operation == Atomic::None ? Stores : Stores | Updates;
  for (bool isBuffer : {false, true}) {
    Opcode &opcode = table.add((isBuffer ? "s_buffer_" : "s_") + name, storeScalars,
                               Unit::ScalarMemory, isBuffer ? traits | Buffer : traits);
    opcode.bind = bindScalarStore;
    opcode.parameters[Bytes] = bytes;
    opcode.parameters[Operation] = uint8_t(operation);
  }
}

void add(OpcodeTable &table, const std::string &name, Handler execute, uint32_t traits,
         unsigned bytes, unsigned placement, Atomic operation = Atomic::None) {
  for (auto [prefix, space] : {std::pair<const char *, uint32_t>{"buffer_", Buffer},
                               {"global_", 0},
                               {"scratch_", Private},
                               {"flat_", Flat}}) {
    Opcode &opcode = table.add(prefix + name, execute, Unit::Memory, traits | space);
    opcode.bind = space == Buffer ? bindBuffer : bindFlat;
    opcode.parameters[Bytes] = bytes;
    opcode.parameters[Placement] = placement;
    opcode.parameters[Operation] = uint8_t(operation);
  }
}

} // namespace

void addMemoryOpcodes(OpcodeTable &t) {
  struct Width {
    std::string name;
    unsigned bytes, placement;
  };
  for (const Width &width : {Width{"ubyte", 1, 0},
                             {"sbyte", 1, Signed},
                             {"byte", 1, 0},
                             {"ushort", 2, 0},
                             {"sshort", 2, Signed},
                             {"short", 2, 0},
                             {"dword", 4, 0},
                             {"dwordx2", 8, 0},
                             {"dwordx3", 12, 0},
                             {"dwordx4", 16, 0}}) {
    auto [name, bytes, placement] = width;
    add(t, "load_" + name, load, Loads, bytes, placement);
    add(t, "load_lds_" + name, loadToLds, Loads | ToLds | ReadsM0, bytes, placement);
    add(t, "store_" + name, store, Stores, bytes, 0);
    if (bytes >= 4)
      continue;
    Opcode &narrow = t.add("s_load_" + name, loadScalars, Unit::ScalarMemory, Loads);
    narrow.parameters[Bytes] = bytes;
    narrow.parameters[Placement] = placement;
    add(t, "load_" + name + "_d16", load, Loads, bytes, placement | LowHalf);
    add(t, "load_" + name + "_d16_hi", load, Loads, bytes, placement | HighHalf);
    add(t, "store_" + name + "_d16_hi", store, Stores, bytes, HighHalf);
  }

  auto atomic = [&](const std::string &name, Atomic operation, unsigned bytes) {
    add(t, "atomic_" + name, update, Stores | Updates, bytes, 0, operation);
  };
  static constexpr std::pair<const char *, Atomic> integerAtomics[] = {
      {"swap", Atomic::Swap},      {"cmpswap", Atomic::CompareSwap},
      {"add", Atomic::Add},        {"sub", Atomic::Subtract},
      {"smin", Atomic::SignedMin}, {"smax", Atomic::SignedMax},
      {"umin", Atomic::Min},       {"umax", Atomic::Max},
      {"and", Atomic::And},        {"or", Atomic::Or},
      {"xor", Atomic::Xor},        {"inc", Atomic::Increment},
      {"dec", Atomic::Decrement}};
  for (auto [name, operation] : integerAtomics) {
    atomic(name, operation, 4);
    atomic(std::string(name) + "_x2", operation, 8);
    addScalarStore(t, formatText("atomic_%s", name), 4, operation);
    addScalarStore(t, formatText("atomic_%s_x2", name), 8, operation);
  }
  addScalarStore(t, "store_dword", 4);
  addScalarStore(t, "store_dwordx2", 8);
  addScalarStore(t, "store_dwordx4", 16);
  atomic("add_f32", Atomic::FloatAdd, 4);
  atomic("add_f64", Atomic::FloatAdd, 8);
  atomic("min_f32", Atomic::FloatMin, 4);
  atomic("max_f32", Atomic::FloatMax, 4);
  atomic("min_f64", Atomic::FloatMin, 8);
  atomic("max_f64", Atomic::FloatMax, 8);
  atomic("pk_add_f16", Atomic::AddF16Pair, 4);
  atomic("pk_add_bf16", Atomic::AddBf16Pair, 4);

  t.add("buffer_wbl2", maintainCaches<&Visibility::writeBack>, Unit::Memory, NoDestination);
  for (const char *name :
       {"buffer_inv", "buffer_invl2", "buffer_wbinvl1", "buffer_wbinvl1_vol", "global_inv"})
    t.add(name, maintainCaches<&Visibility::invalidate>, Unit::Memory, NoDestination);
  t.add("global_wb", maintainCaches<&Visibility::writeBack, Counter::Store>, Unit::Memory,
        NoDestination);
  // On RDNA3 an acquire empties two caches, from the outside in.
  t.add(
      "buffer_gl1_inv", [](Wave &wave, const Instruction &) { wave.emptiedL1 = true; },
      Unit::Memory, NoDestination);
  t.add(
      "buffer_gl0_inv",
      [](Wave &wave, const Instruction &in) {
        if (std::exchange(wave.emptiedL1, false))
          maintainCaches<&Visibility::invalidate, Counter::None>(wave, in);
      },
      Unit::Memory, NoDestination);
  for (const char *width : {"dword", "dwordx2", "dwordx3", "dwordx4", "dwordx8", "dwordx16"}) {
    t.add(std::string("s_load_") + width, loadScalars, Unit::ScalarMemory, Loads);
    t.add(std::string("s_buffer_load_") + width, loadScalars, Unit::ScalarMemory, Loads | Buffer);
  }
}

} // namespace hkc::sim
