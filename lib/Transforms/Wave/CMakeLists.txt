hkc_generate_passes(WaveLevel Transforms/WavePasses)
hkc_add_library(HkcWavePasses MLIR
  SOURCES CountWaits.cpp MakeTask.cpp MoveToPage.cpp Simplify.cpp SplitProducer.cpp SplitStart.cpp
  LINK HkcTransforms
  DEPENDS HkcWaveLevelGenerated)
