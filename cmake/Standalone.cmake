# The compiler and the simulator once more, with LLVM and all else but libc linked in. They take
# the objects of the shared ones, so that they cost two links. Only the wheel builds them.

file(GLOB llvm_archives ${LLVM_LIBRARY_DIR}/libLLVM*.a)
file(GLOB compiler_archives ${LLVM_LIBRARY_DIR}/libMLIR*.a ${LLVM_LIBRARY_DIR}/libclang*.a
     ${LLVM_LIBRARY_DIR}/liblld*.a)
find_library(HKC_STATIC_ZLIB libz.a)
find_library(HKC_STATIC_ZSTD libzstd.a)
foreach(need "HKC_STATIC_ZLIB;libz.a;zlib1g-dev" "HKC_STATIC_ZSTD;libzstd.a;libzstd-dev")
  list(POP_FRONT need variable file package)
  if(NOT ${variable})
    add_custom_target(hkc-standalone
      COMMAND ${CMAKE_COMMAND} -E echo "error: the wheel needs ${file}. Install ${package}."
      COMMAND ${CMAKE_COMMAND} -E false VERBATIM)
    return()
  endif()
endforeach()

# LLD starts every back end that LLVM has. Those for other processors would add 40 MB.
set(unused_back_ends ${LLVM_TARGETS_TO_BUILD})
list(REMOVE_ITEM unused_back_ends AMDGPU NVPTX)
list(TRANSFORM unused_back_ends REPLACE "(.+)" "LEAVE_OUT(\\1)")
list(JOIN unused_back_ends " " unused_back_ends)
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/LeftOut.cpp @ONLY CONTENT [[
#include "llvm/Plugins/PassPlugin.h"
#include <sys/random.h>

#define START(name) extern "C" void LLVMInitialize##name() {}
#define LEAVE_OUT(name) START(name##TargetInfo) START(name##Target) START(name##TargetMC) \
  START(name##AsmPrinter) START(name##AsmParser)
@unused_back_ends@

// LLVM may have been built with Polly, whose archives are a package of their own.
llvm::PassPluginLibraryInfo getPollyPluginInfo() {
  return {LLVM_PLUGIN_API_VERSION, "Polly", "", [](llvm::PassBuilder &) {}};
}

// This alone would ask for glibc 2.36, which Ubuntu 22.04 lacks.
extern "C" uint32_t arc4random() noexcept {
  uint32_t value = 0;
  (void)!getrandom(&value, sizeof(value), 0);
  return value;
}
]])
add_library(HkcLeftOut OBJECT EXCLUDE_FROM_ALL ${PROJECT_BINARY_DIR}/LeftOut.cpp)
target_compile_options(HkcLeftOut PRIVATE -fvisibility=hidden)
target_link_libraries(hkc-measure PRIVATE HkcLeftOut)

# The commands are in the compiler's library, so that the wheel holds one LLVM for both.
add_executable(hkc-static EXCLUDE_FROM_ALL tools/hkc/Start.cpp)
add_library(hkc-compiler-static SHARED EXCLUDE_FROM_ALL $<TARGET_OBJECTS:HkcCApi>
            $<FILTER:$<TARGET_OBJECTS:hkc>,EXCLUDE,/Start.cpp>)
add_library(hkc-sim-static SHARED EXCLUDE_FROM_ALL $<TARGET_OBJECTS:hkc-sim>)

# By file, since the targets would bring LLVM's shared libraries.
get_property(libraries GLOBAL PROPERTY HKC_LIBRARIES)
list(TRANSFORM libraries REPLACE "(.+)" "$<TARGET_FILE:\\1>" OUTPUT_VARIABLE own_archives)
add_dependencies(hkc-compiler-static hkc hkc-compiler ${libraries})
add_dependencies(hkc-sim-static hkc-sim)
target_link_libraries(hkc-compiler-static PRIVATE -Wl,--start-group ${own_archives} ${compiler_archives})
target_link_libraries(hkc-sim-static PRIVATE -Wl,--start-group)

foreach(name hkc-compiler hkc-sim)
  target_link_options(${name}-static PRIVATE $<TARGET_PROPERTY:${name},LINK_OPTIONS>)
  target_link_libraries(${name}-static PRIVATE HkcLeftOut ${llvm_archives} -Wl,--end-group
                        ${HKC_STATIC_ZLIB} ${HKC_STATIC_ZSTD} Threads::Threads ${CMAKE_DL_LIBS})
  # Nothing of LLVM's is exported, since PyTorch or ROCm may bring another into the process.
  target_link_options(${name}-static PRIVATE -static-libstdc++ -static-libgcc
                      LINKER:--gc-sections,--exclude-libs,ALL,-s)
  set_target_properties(${name}-static PROPERTIES OUTPUT_NAME ${name}
                        LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/standalone)
endforeach()
target_link_libraries(hkc-compiler-static PRIVATE hkc-runtime)
target_link_libraries(hkc-static PRIVATE hkc-compiler-static)
target_link_options(hkc-static PRIVATE LINKER:--as-needed,-s)
set_target_properties(hkc-static PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/standalone)
set_target_properties(hkc-static hkc-compiler-static PROPERTIES INSTALL_RPATH "$ORIGIN/../lib")
set_target_properties(hkc-static hkc-compiler-static hkc-sim-static PROPERTIES
                      BUILD_WITH_INSTALL_RPATH ON)

add_custom_target(hkc-standalone DEPENDS hkc-static hkc-sim-static)
# They take the place of those that the component Tools has installed.
install(PROGRAMS $<TARGET_FILE:hkc-static> RENAME hkc DESTINATION bin COMPONENT Standalone
        EXCLUDE_FROM_ALL)
install(TARGETS hkc-compiler-static hkc-sim-static DESTINATION lib COMPONENT Standalone
        EXCLUDE_FROM_ALL)
