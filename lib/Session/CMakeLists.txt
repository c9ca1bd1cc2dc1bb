hkc_add_library(HkcSession MLIR SOURCES Session.cpp Signatures.cpp SizeCases.cpp
                LINK HkcExpand HkcFrontend HkcHost HkcPipeline)
