hkc_add_library(HkcRun MLIR SOURCES Reference.cpp Run.cpp RunRanks.cpp LINK HkcDriver HkcInterpreter)
