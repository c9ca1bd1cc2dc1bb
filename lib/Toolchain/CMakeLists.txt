hkc_add_library(HkcToolchain MLIR SOURCES Audit.cpp Clang.cpp LineTable.cpp Link.cpp Ptxas.cpp
                Recovery.cpp
                LINK HkcTarget clang-cpp lldELF lldCommon)
