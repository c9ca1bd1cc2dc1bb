hkc_generate_passes(Pipeline Pipeline/Passes)
hkc_add_library(HkcPipeline MLIR
  SOURCES DeriveLoops.cpp FuseKernels.cpp Inspection.cpp Lowering.cpp Passes.cpp Persistent.cpp Pipeline.cpp
          Streams.cpp
  LINK HkcBlockToWave HkcConversion HkcEmit HkcExpand HkcFusion HkcScheduler HkcWavePasses
  DEPENDS HkcPipelineGenerated)
