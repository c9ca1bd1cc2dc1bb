hkc_generate_passes(Pipeline Pipeline/Passes)
hkc_add_library(HkcPipeline MLIR
  SOURCES Inspection.cpp Lowering.cpp Passes.cpp Persistent.cpp Pipeline.cpp
  LINK HkcBlockToWave HkcConversion HkcEmit HkcExpand HkcScheduler HkcWavePasses
  DEPENDS HkcPipelineGenerated)
