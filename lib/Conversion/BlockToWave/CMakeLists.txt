hkc_generate_passes(BlockToWave Conversion/BlockToWave)
hkc_add_library(HkcBlockToWave MLIR
  SOURCES BlockToWave.cpp ControlFlow.cpp GlobalMemory.cpp Ordering.cpp RarePaths.cpp Registers.cpp Scans.cpp
          SharedMemory.cpp Trades.cpp
  LINK HkcTargetLowerings
  DEPENDS HkcBlockToWaveGenerated)
