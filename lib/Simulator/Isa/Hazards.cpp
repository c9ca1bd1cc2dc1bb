// The table of wait states, from the CDNA3 and CDNA4 manuals, and for CDNA2 and RDNA from what LLVM
// inserts.

#include "Isa/Hazards.h"

namespace hkc::sim {
namespace {

constexpr unsigned vectorToMatrix = 2, vectorToShuffle = 2, vectorToReadLane = 1;
constexpr unsigned transcendentalToVector = 1, partialWriteToVector = 1, dotToOther = 3;
constexpr unsigned scalarToVector = 2, scalarToLaneSelect = 4, scalarToMemory = 5, vccToDivide = 4;
constexpr unsigned execToDpp = 5, execToOther = 4, m0ToLdsLoad = 1;
constexpr unsigned wideStoreToOverwrite = 2, offsetStoreToOverwrite = 1;

/// Until a matrix result can be used as anything but an accumulator.
unsigned getMatrixLatency(const Instruction &matrix, bool byMemory, Architecture architecture) {
  bool isGfx950 = architecture == Architecture::Gfx950;
  switch (matrix.pipe) {
  case MatrixPipe::Narrow:
    return matrix.passes + 3 + (isGfx950 && matrix.passes != 2);
  case MatrixPipe::Single:
    return matrix.passes + 2 + (architecture == Architecture::Gfx90a);
  case MatrixPipe::Double:
    if (matrix.dst.count == 2)
      return byMemory ? 9 : 6;
    return byMemory ? 18 : matrix.passes + 3;
  }
  return 0;
}

unsigned getAccumulatorLatency(const Instruction &writer, const Instruction &reader, Span span,
                               Architecture architecture) {
  bool isSmallDouble = writer.pipe == MatrixPipe::Double && writer.dst.count == 2;
  bool isSame = span.first == writer.dst.reg && span.count == writer.dst.count;
  if (architecture == Architecture::Gfx90a && writer.pipe != MatrixPipe::Double)
    return isSame ? 0 : writer.passes + (reader.pipe == MatrixPipe::Double);
  if (isSame)
    return isSmallDouble && reader.pipe == MatrixPipe::Double ? 4 : writer.passes == 2 ? 2 : 0;
  if (writer.pipe == MatrixPipe::Narrow)
    return writer.passes + 1 + (architecture == Architecture::Gfx950 && writer.passes != 2);
  if (reader.pipe == MatrixPipe::Narrow)
    return 0;
  return writer.passes + (writer.pipe == MatrixPipe::Double && !isSmallDouble);
}

unsigned afterVectorWritesScalar(const Instruction &reader, Span span, bool isCdna2) {
  if (span.role == Span::LaneMask)
    return reader.dpp != Dpp::None                  ? execToDpp
           : isCdna2 && reader.unit != Unit::Matrix ? 0
                                                    : execToOther;
  if (span.role == Span::LaneSelect)
    return scalarToLaneSelect;
  if (reader.unit == Unit::Memory)
    return span.first == reg::m0 ? 0 : scalarToMemory;
  if (reader.unit != Unit::Vector || span.role == Span::Carry)
    return 0;
  return reader.is(ReadsVcc) && span.first == reg::vcc ? vccToDivide : isCdna2 ? 0 : scalarToVector;
}

unsigned afterVectorWritesVector(const Instruction &writer, const Instruction &reader, Span span,
                                 bool isCdna2) {
  if (writer.is(DotProduct)) {
    bool accumulates = reader.opcode == writer.opcode && span.first == reader.src[2].reg;
    return accumulates ? 0 : dotToOther;
  }
  if (reader.unit == Unit::Matrix)
    return vectorToMatrix;
  if (reader.unit != Unit::Vector || span.role == Span::Data)
    return 0;
  if (reader.dpp != Dpp::None || reader.is(LaneSwap))
    return vectorToShuffle;
  if (isCdna2)
    return 0;
  if (reader.is(LaneAccess) && reader.dst.kind == Operand::Scalar)
    return vectorToReadLane;
  if (writer.is(Transcendental) && !reader.is(Transcendental))
    return transcendentalToVector;
  bool shifted = writer.dst.select != Select::Dword && writer.dst.select != Select::Word0;
  return shifted ? partialWriteToVector : 0;
}

/// RDNA interlocks all but two hazards. There, only vector instructions supply wait states. A
/// transcendental supplies half of those that another's result needs, and a memory access all.
constexpr unsigned wmmaToWmma = 1, rdnaTranscendental = 6;

void computeRdnaReach(Instruction &in, Architecture architecture) {
  bool isHazard = in.is(Transcendental) && architecture == Architecture::Gfx1100;
  // Halves of registers are not told apart here.
  in.hazardReach = in.unit == Unit::Matrix      ? wmmaToWmma
                   : isHazard && !in.dst.isHalf ? rdnaTranscendental
                                                : 0;
  bool drains = in.unit >= Unit::Lds || (in.is(Wait) && in.waitStates > 1);
  in.waitStates = drains     ? rdnaTranscendental
                  : isHazard ? rdnaTranscendental / 2
                             : in.unit >= Unit::Vector;
}

} // namespace

void computeHazardReach(Instruction &in, Architecture architecture) {
  if (isRdna(architecture))
    return computeRdnaReach(in, architecture);
  switch (in.unit) {
  case Unit::Scalar:
    in.hazardReach = in.dst.reg == reg::m0 ? m0ToLdsLoad : 0;
    break;
  case Unit::Vector:
    in.hazardReach = in.dst.kind == Operand::Scalar || in.scalarDst ? scalarToMemory
                     : in.is(DotProduct)                            ? dotToOther
                                                                    : vectorToMatrix;
    break;
  case Unit::Matrix:
    in.hazardReach =
        in.pipe == MatrixPipe::Double ? longestHazard : getMatrixLatency(in, false, architecture);
    in.dataReach = in.pipe == MatrixPipe::Narrow ? in.passes - 1 : 0;
    break;
  case Unit::Memory:
    if (in.src[Data0].count <= 2)
      break;
    // The manuals exempt a buffer store whose offset is in a register, but gfx950 was seen to
    // store wrong data without one wait state.
    if (!in.is(Buffer) || !in.src[ScalarOffset].isRegister())
      in.dataReach = wideStoreToOverwrite - (architecture == Architecture::Gfx90a);
    else if (architecture == Architecture::Gfx950)
      in.dataReach = offsetStoreToOverwrite;
    break;
  default:
    break;
  }
}

unsigned getReadWaitStates(const Instruction &writer, const Instruction &reader, Span span,
                           Architecture architecture) {
  if (isRdna(architecture)) {
    bool isOperand = reader.unit == Unit::Matrix && span.role == Span::Plain;
    bool waits = writer.unit == Unit::Matrix
                     ? isOperand
                     : reader.unit == Unit::Vector || reader.unit == Unit::Matrix;
    return waits && span.role != Span::Data ? writer.hazardReach : 0;
  }
  bool isCdna2 = architecture == Architecture::Gfx90a;
  switch (writer.unit) {
  case Unit::Scalar:
    // Only the global and scratch forms of a load to LDS are documented to need it.
    return span.first == reg::m0 && reader.is(ToLds) && !reader.is(Buffer) ? m0ToLdsLoad : 0;
  case Unit::Vector:
    return span.first < reg::firstVgpr ? afterVectorWritesScalar(reader, span, isCdna2)
                                       : afterVectorWritesVector(writer, reader, span, isCdna2);
  case Unit::Matrix:
    if (span.role == Span::Accumulator)
      return getAccumulatorLatency(writer, reader, span, architecture);
    return getMatrixLatency(writer, reader.unit >= Unit::Lds, architecture);
  default:
    return 0;
  }
}

unsigned getWriteWaitStates(const Instruction &first, const Instruction &second,
                            Architecture architecture) {
  if (isRdna(architecture) || first.unit != Unit::Matrix || second.unit == Unit::Matrix)
    return 0;
  if (first.pipe == MatrixPipe::Double)
    return first.dst.count == 2 ? 6 : 11;
  return getMatrixLatency(first, false, architecture);
}

} // namespace hkc::sim
