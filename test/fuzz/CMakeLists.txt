# The simulator exports only HIP's names, so its loader comes from its objects.
function(hkc_add_fuzz_program name)
  add_executable(${name} ${ARGN} Data.cpp Main.cpp Text.cpp)
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/unit)
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR}/lib/Simulator)
  target_link_libraries(${name} PUBLIC HkcDriver HkcRoofline)
endfunction()

hkc_add_fuzz_program(hkc-replay $<TARGET_OBJECTS:hkc-sim>)
hkc_use_mlir(hkc-replay)

# Built only on request. The parsers are compiled again with sanitizers, and these objects take the
# place of the libraries' own.
set(simulator Device/CodeObject Device/Disassembler Device/Modifiers Isa/Opcodes Device/Parser)
list(JOIN simulator "|" pattern)
list(TRANSFORM simulator REPLACE ".+" "${PROJECT_SOURCE_DIR}/lib/Simulator/\\0.cpp")
file(GLOB parsers ${PROJECT_SOURCE_DIR}/lib/Frontend/*.cpp ${PROJECT_SOURCE_DIR}/runtime/Bundle/*.cpp
     ${PROJECT_SOURCE_DIR}/dialects/Tile/Numbers.cpp
     ${PROJECT_SOURCE_DIR}/lib/Scheduler/Directives.cpp)
foreach(name Host/Files Host/Npy Host/Safetensors Host/Tensor Roofline/Inputs Roofline/Table)
  list(APPEND parsers ${PROJECT_SOURCE_DIR}/lib/${name}.cpp)
endforeach()
hkc_add_fuzz_program(hkc-fuzz EXCLUDE_FROM_ALL ${parsers} ${simulator}
                     "$<FILTER:$<TARGET_OBJECTS:hkc-sim>,EXCLUDE,(${pattern})\\.cpp>")
set_target_properties(hkc-fuzz PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
get_target_property(headers HkcPrecompiled PRECOMPILE_HEADERS)
target_precompile_headers(hkc-fuzz PRIVATE ${headers})
target_compile_definitions(hkc-fuzz PRIVATE HKC_WITH_LIBFUZZER _GLIBCXX_ASSERTIONS)
# vptr needs the type information of every class, which LLVM's libraries may lack.
set(sanitizers -fsanitize=fuzzer,address,undefined -fno-sanitize=vptr -fno-sanitize-recover=all)
target_compile_options(hkc-fuzz PRIVATE ${sanitizers} -gline-tables-only -Wno-deprecated-declarations)
target_link_options(hkc-fuzz PRIVATE ${sanitizers})
