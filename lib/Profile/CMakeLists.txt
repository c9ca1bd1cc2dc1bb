hkc_add_library(HkcProfile MLIR SOURCES Profile.cpp LINK HkcDriver)
