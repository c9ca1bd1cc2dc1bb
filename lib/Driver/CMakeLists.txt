hkc_add_library(HkcDriver MLIR SOURCES Compile.cpp Jit.cpp Problem.cpp Rewritten.cpp LINK HkcGradient HkcVariants)
