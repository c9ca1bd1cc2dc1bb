hkc_add_library(HkcFusion MLIR SOURCES Extents.cpp Formula.cpp Fuse.cpp Graph.cpp Outline.cpp LINK HkcLoops)
