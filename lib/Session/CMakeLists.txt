hkc_add_library(HkcSession MLIR SOURCES Cases.cpp Formula.cpp Session.cpp ShortCases.cpp Signatures.cpp
                LINK HkcExpand HkcFrontend HkcHost HkcLinalgToTile HkcPipeline)
