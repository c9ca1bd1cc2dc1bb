hkc_add_library(HkcScheduler MLIR
  SOURCES Defaults.cpp Directives.cpp GridOrder.cpp Price.cpp Scheduler.cpp Space.cpp Workload.cpp
  LINK HkcAnalysis)
# It prices hundreds of thousands of cases.
set_source_files_properties(Space.cpp PROPERTIES SKIP_PRECOMPILE_HEADERS ON
                                                 COMPILE_OPTIONS "-O2;-fno-math-errno")
