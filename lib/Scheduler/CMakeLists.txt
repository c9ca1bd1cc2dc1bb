hkc_add_library(HkcScheduler MLIR
  SOURCES Contacts.cpp Defaults.cpp Directives.cpp GridOrder.cpp Price.cpp Scheduler.cpp Shares.cpp
          Space.cpp Workload.cpp
  LINK HkcAnalysis)
# It prices hundreds of thousands of cases.
set_source_files_properties(Shares.cpp Space.cpp PROPERTIES SKIP_PRECOMPILE_HEADERS ON
                            COMPILE_OPTIONS "-O2;-fno-math-errno")
