# The simulator shares nothing with the compiler, or it would confirm the compiler's mistakes.
add_library(hkc-sim SHARED
  Chip.cpp
  Isa/Formats.cpp Isa/Hazards.cpp Isa/Opcodes.cpp Isa/RdnaNames.cpp
  Device/CodeObject.cpp Device/Disassembler.cpp Device/History.cpp Device/Interrupt.cpp
  Device/Launch.cpp Device/Lds.cpp Device/Memory.cpp Device/Modifiers.cpp Device/Parser.cpp
  Device/Transfers.cpp Device/Visibility.cpp Device/Wave.cpp Device/Workgroup.cpp
  Ops/CompareOps.cpp Ops/ControlOps.cpp Ops/ConvertOps.cpp Ops/CrossLaneOps.cpp Ops/FloatOps.cpp
  Ops/IntegerOps.cpp Ops/LdsOps.cpp Ops/MatrixOps.cpp Ops/MemoryOps.cpp Ops/PackedOps.cpp
  Ops/ScalarOps.cpp Ops/WmmaOps.cpp
  Hip/DeviceApi.cpp Hip/MemoryApi.cpp Hip/ModuleApi.cpp Hip/Runtime.cpp Hip/StreamApi.cpp
  Profile/Banks.cpp Profile/Caches.cpp Profile/Costs.cpp Profile/Estimate.cpp Profile/Profiler.cpp
  Profile/Report.cpp Profile/Skimmer.cpp Profile/Slice.cpp Profile/Stages.cpp Profile/Tracer.cpp
  Profile/UnitModel.cpp
  Profile/Contacts.cpp Profile/Feeders.cpp Profile/Taxes.cpp)
hkc_optimize(hkc-sim)
target_include_directories(hkc-sim PRIVATE .)
target_compile_options(hkc-sim PRIVATE -fno-math-errno -fno-strict-aliasing)
target_link_libraries(hkc-sim PRIVATE LLVM Threads::Threads)
set_target_properties(hkc-sim PROPERTIES CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)
# Its calls to itself must not reach a real HIP library in the same process, and its streams'
# threads outlive a dlclose.
target_link_options(hkc-sim PRIVATE LINKER:-Bsymbolic LINKER:-z,nodelete LINKER:--no-undefined)

# Only the sums of matrix instructions may be fused; every other operation rounds as written.
target_compile_options(hkc-sim PRIVATE -ffp-contract=off)
set_source_files_properties(Ops/MatrixOps.cpp Ops/WmmaOps.cpp
                            PROPERTIES COMPILE_OPTIONS -ffp-contract=fast)
