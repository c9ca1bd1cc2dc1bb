hkc_add_library(HkcLoops MLIR
  SOURCES Axes.cpp Bounds.cpp Cancellation.cpp Derive.cpp Fit.cpp Loop.cpp Repairs.cpp Restate.cpp Scratch.cpp
          Slice.cpp
  LINK HkcTransforms)
