hkc_add_library(HkcDriver MLIR SOURCES Compile.cpp Jit.cpp Problem.cpp LINK HkcVariants)
