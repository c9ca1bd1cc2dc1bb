# The machine includes no MLIR, and is optimised in every build type.
set(machine Access.cpp Machine.cpp Races.cpp Shadow.cpp Tasks.cpp Tiles.cpp)
set_source_files_properties(${machine} PROPERTIES SKIP_PRECOMPILE_HEADERS ON COMPILE_OPTIONS -O2)
hkc_add_library(HkcInterpreter MLIR
  SOURCES Interpreter.cpp Translate.cpp Views.cpp ${machine}
  LINK HkcTileDialect)
