# For those who work on the cost model. It is not installed.
add_executable(hkc-fit Main.cpp)
hkc_use_mlir(hkc-fit)
target_link_libraries(hkc-fit PRIVATE HkcFrontend HkcPipeline)
