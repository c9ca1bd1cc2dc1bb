hkc_add_library(HkcTuner MLIR SOURCES Knobs.cpp Search.cpp Tune.cpp LINK HkcProfile HkcRun)
