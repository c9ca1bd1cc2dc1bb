hkc_add_library(HkcScheduler MLIR
  SOURCES Defaults.cpp Directives.cpp GridOrder.cpp Price.cpp Scheduler.cpp Space.cpp Workload.cpp
  LINK HkcAnalysis)
