hkc_add_library(HkcAnalysis MLIR
  SOURCES Dots.cpp Forms.cpp Grid.cpp Index.cpp Kernel.cpp Loops.cpp Ordering.cpp Pressure.cpp
          Ranges.cpp Scales.cpp Sparse.cpp
  LINK HkcBlockDialect HkcTarget)
