hkc_add_library(HkcDistribution MLIR
  SOURCES Addresses.cpp Arithmetic.cpp Atoms.cpp Elements.cpp Fragments.cpp Frame.cpp Pairs.cpp Walker.cpp
          WaveBuilder.cpp
  LINK HkcTransforms)
