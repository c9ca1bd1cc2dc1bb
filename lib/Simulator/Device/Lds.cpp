// LDS accesses and the race check.

#include "Device/Lds.h"
#include "Device/Transfers.h"
#include "Device/Workgroup.h"

namespace hkc::sim {

Lds::Lds(const Launch &launch)
    : size(roundUp(launch.ldsBytes, launch.isStrict ? widestAccess : launch.chip->ldsBlockBytes)),
      bytes(size + widestAccess), waves(launch.getWaves()),
      checksRaces(launch.isStrict && !launch.skims) {
  if (checksRaces) {
    cells.resize(size >> cellShift);
    reads.resize(cells.size() * waves);
  }
}

void Lds::fillWithPoison() {
  for (size_t i = 0; i < size; i += 4)
    storeBytes(&bytes[i], poison);
}

void Lds::refine(unsigned shift) {
  unsigned split = cellShift - shift;
  std::vector<Cell> finerCells(cells.size() << split);
  std::vector<uint32_t> finerReads(reads.size() << split);
  for (size_t i = 0; i < finerCells.size(); ++i) {
    finerCells[i] = cells[i >> split];
    std::copy_n(&reads[(i >> split) * waves], waves, &finerReads[i * waves]);
  }
  cells = std::move(finerCells);
  reads = std::move(finerReads);
  cellShift = shift;
}

bool Lds::prepare(Wave &wave, const LdsAccess &access) {
  uint32_t alignment = access.bytes;
  for (unsigned lane : Lanes(access.lanes)) {
    uint32_t address = access.addresses[lane];
    alignment |= address;
    if (uint64_t(address) + access.bytes <= size || !wave.launch.isStrict)
      continue;
    wave.fail(Fault::BadAccess,
              formatText("lane %u %s %u bytes at LDS address %d, and the workgroup has %u bytes",
                         lane, access.kind == LdsAccess::Read ? "reads" : "writes", access.bytes,
                         int32_t(address), wave.launch.ldsBytes));
    return false;
  }
  if (checksRaces && unsigned(std::countr_zero(alignment)) < cellShift)
    refine(std::countr_zero(alignment));
  return true;
}

/// For a cell whose last write is not yet published.
bool Lds::checkAfterWrite(Wave &wave, const Cell &cell, uint32_t address, const char *verb) {
  unsigned self = 1u << wave.number, others = cell.writers & ~self;
  const Instruction *writer = &wave.launch.code->getInstructions()[cell.writer];
  if (cell.writers & self && !(cell.isAtomic && others)) {
    // A wave's LDS instructions run in order, but loads to LDS are not among them.
    if (cell.counter != Counter::Vm || cell.wave != wave.number ||
        cell.operation <= wave.completed[Counter::Vm])
      return true;
    wave.fail(Fault::UseBeforeWait,
              formatText("LDS address %u is %s before the load into it is known to have finished; "
                         "this needs s_waitcnt vmcnt(%u)",
                         address, verb, wave.issued[Counter::Vm] - cell.operation),
              writer, "the load is here");
    return false;
  }
  unsigned other = cell.wave != wave.number ? cell.wave : std::countr_zero(others);
  bool waited = cell.operation <= wave.group.getWave(cell.wave).completed[cell.counter];
  wave.fail(Fault::LdsRace,
            formatText("LDS address %u is %s, and wave %u's write to it is not ordered before that",
                       address, verb, other),
            writer,
            formatText("wave %u writes here, and must %s", other,
                       waited                        ? "then reach a barrier, after its wait"
                       : cell.counter == Counter::Vm ? "wait on vmcnt and then reach a barrier"
                                                     : "wait on lgkmcnt and then reach a barrier"));
  return false;
}

bool Lds::checkAfterReads(Wave &wave, uint32_t cell) {
  for (unsigned other = 0; other < waves; ++other) {
    uint32_t operation = reads[size_t(cell) * waves + other];
    if (operation <= published[other][Counter::Lds] || other == wave.number)
      continue;
    wave.fail(
        Fault::LdsRace,
        formatText("LDS address %u is written, and wave %u's read of it is not ordered "
                   "before that",
                   cell << cellShift, other),
        wave.group.getWave(other).findLdsOperation(operation),
        formatText("wave %u reads here, and must wait on lgkmcnt and then reach a barrier", other));
    return false;
  }
  return true;
}

void Lds::read(Wave &wave, const LdsAccess &access, Row *rows, unsigned placement) {
  if (!prepare(wave, access))
    return;
  uint32_t operation = wave.issued[Counter::Lds];
  unsigned count = checksRaces ? access.bytes >> cellShift : 0;
  for (unsigned lane : Lanes(access.lanes)) {
    uint32_t address = access.addresses[lane];
    for (size_t cell = address >> cellShift, end = cell + count; cell < end; ++cell) {
      if (!isPublished(cells[cell]) &&
          !checkAfterWrite(wave, cells[cell], cell << cellShift, "read"))
        return;
      reads[cell * waves + wave.number] = operation;
    }
    loadLane(rows, lane, at(address), access.bytes, placement);
  }
}

void Lds::write(Wave &wave, const LdsAccess &access, const LaneData &data, Counter counter) {
  if (!prepare(wave, access))
    return;
  ++wave.changes;
  uint32_t self = 1u << wave.number;
  Cell written{wave.current->index, wave.issued[counter], self, uint8_t(wave.number), counter};
  unsigned cellBytes = 1u << cellShift;
  for (unsigned lane : Lanes(access.lanes)) {
    uint32_t address = access.addresses[lane];
    for (unsigned offset = 0; checksRaces && offset < access.bytes; offset += cellBytes) {
      uint32_t index = (address + offset) >> cellShift;
      Cell &cell = cells[index];
      uint32_t writers = self;
      if (!isPublished(cell) && cell.writers != self && !cell.isAtomic &&
          std::memcmp(at(address + offset), data[lane] + offset, cellBytes) == 0) {
        // Waves that hold copies of a value may all store it.
        writers |= cell.writers;
      } else {
        bool inOrder = cell.writers == self && cell.counter == counter;
        if (!isPublished(cell) && !inOrder) {
          Cell seen = cell;
          if (seen.writers != self)
            seen.writers &= ~self;
          if (!checkAfterWrite(wave, seen, address + offset, "written"))
            return;
        }
        if (!checkAfterReads(wave, index))
          return;
      }
      cell = written;
      cell.writers = writers;
    }
    if (access.bytes == 16)
      std::memcpy(at(address), data[lane], 16);
    else
      std::memcpy(at(address), data[lane], access.bytes);
  }
}

bool Lds::checkUpdate(Wave &wave, const LdsAccess &access) {
  if (!prepare(wave, access))
    return false;
  unsigned count = checksRaces ? access.bytes >> cellShift : 0;
  for (unsigned lane : Lanes(access.lanes)) {
    uint32_t address = access.addresses[lane];
    if (address % access.bytes) {
      wave.fail(Fault::BadAccess,
                formatText("lane %u makes a %u-byte atomic access at LDS address %u, which is not "
                           "aligned",
                           lane, access.bytes, address));
      return false;
    }
    for (uint32_t index = address >> cellShift, end = index + count; index < end; ++index) {
      Cell &cell = cells[index];
      uint32_t writers = 1u << wave.number;
      if (!isPublished(cell) && cell.isAtomic)
        writers |= cell.writers;
      else if (!isPublished(cell) && !checkAfterWrite(wave, cell, index << cellShift, "updated"))
        return false;
      if (!checkAfterReads(wave, index))
        return false;
      cell = {wave.current->index,
              wave.issued[Counter::Lds],
              writers,
              uint8_t(wave.number),
              Counter::Lds,
              true};
    }
  }
  return true;
}

} // namespace hkc::sim
