add_executable(hkc-opt Main.cpp)
hkc_use_mlir(hkc-opt)
target_link_libraries(hkc-opt PUBLIC HkcFrontend HkcHost HkcInitAll)
