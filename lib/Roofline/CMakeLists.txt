hkc_add_library(HkcRoofline SOURCES Chips.cpp Command.cpp Inputs.cpp Model.cpp Report.cpp
                Table.cpp LINK HkcHost HkcPlot)
target_precompile_headers(HkcRoofline REUSE_FROM HkcHost)
