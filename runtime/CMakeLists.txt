# Nothing in this folder may use LLVM.

hkc_add_library(HkcBundle SOURCES
  Bundle/Binding.cpp Bundle/Expr.cpp Bundle/Facts.cpp Bundle/Format.cpp Bundle/Header.cpp
  Bundle/Calls.cpp Bundle/Log.cpp Bundle/TaskGraph.cpp
  Bundle/Manifest.cpp Bundle/Memory.cpp Bundle/Scalar.cpp Bundle/Views.cpp)
hkc_optimize(HkcBundle)
target_compile_options(HkcBundle PRIVATE -fno-exceptions -fno-semantic-interposition)

add_library(hkc-runtime SHARED Api.cpp Collectives.cpp HostMemory.cpp Kernel.cpp Logs.cpp
  Persistent.cpp Prefetches.cpp Runs.cpp World.cpp
  Drivers/Blocks.cpp Drivers/Cuda.cpp Drivers/Device.cpp Drivers/Hip.cpp Drivers/Nccl.cpp
  Drivers/Occupancy.cpp Drivers/Waits.cpp)
hkc_optimize(hkc-runtime)
target_include_directories(hkc-runtime PRIVATE .)
target_compile_options(hkc-runtime PRIVATE -fno-exceptions -fno-semantic-interposition)
target_compile_definitions(hkc-runtime PRIVATE HKC_VERSION="${PROJECT_VERSION}")
target_link_libraries(hkc-runtime PRIVATE HkcBundle Threads::Threads ${CMAKE_DL_LIBS})
# With a private C++ library it loads into any process, whatever that was built with. Threads keep
# state whose destructors are in this library, so it is never unloaded.
target_link_options(hkc-runtime PRIVATE -static-libstdc++ -static-libgcc LINKER:--gc-sections
  LINKER:-z,nodelete LINKER:--no-undefined
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/Exports.map)
