add_library(HkcCApi OBJECT Call.cpp Compile.cpp Source.cpp)
hkc_use_mlir(HkcCApi)
target_link_libraries(HkcCApi PUBLIC HkcDriver)

add_library(hkc-compiler SHARED)
target_link_libraries(hkc-compiler PRIVATE HkcCApi PUBLIC hkc-runtime)
# `fork` keeps calling into it, so it is never unloaded.
target_link_options(hkc-compiler PRIVATE LINKER:-z,nodelete LINKER:--no-undefined
                    LINKER:--version-script=${PROJECT_SOURCE_DIR}/runtime/Exports.map)
