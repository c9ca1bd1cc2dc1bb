hkc_add_library(HkcAnalysis MLIR
  SOURCES Atomics.cpp Dots.cpp Evaluate.cpp Fallbacks.cpp Forms.cpp Grid.cpp Index.cpp Kernel.cpp
          Loops.cpp Ordering.cpp Pressure.cpp Quotients.cpp Ranges.cpp Scales.cpp Sparse.cpp
          Splitting.cpp Tasks.cpp
  LINK HkcBlockDialect HkcTarget)
