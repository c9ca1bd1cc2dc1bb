hkc_add_library(HkcScheduler MLIR SOURCES Defaults.cpp Directives.cpp GridOrder.cpp Scheduler.cpp
                LINK HkcAnalysis)
