# Each subcommand registers itself.
add_executable(hkc Main.cpp Compile.cpp Jit.cpp Profile.cpp Roofline.cpp Run.cpp Tune.cpp)
target_sources(hkc PRIVATE Doctor.cpp Edit.cpp Explain.cpp PassOptions.cpp Start.cpp)
target_link_libraries(hkc PUBLIC HkcDoctor HkcEditor HkcExplain HkcRoofline HkcTuner)
hkc_use_mlir(hkc)
# It loads the simulator when it runs, and `hkc tune --stage` copies the other. Python's
# compiler is kept in step with it.
add_dependencies(hkc hkc-sim hkc-measure hkc-compiler)
