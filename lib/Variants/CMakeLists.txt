hkc_add_library(HkcVariants MLIR SOURCES Cubins.cpp Externs.cpp Persistent.cpp Report.cpp Variant.cpp
                LINK HkcSession HkcToolchain)
