# The standard library is compiled in, as one raw string for each file of stdlib/.
file(GLOB standard_files CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/stdlib/*.tile)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${standard_files})
set(standard_library "")
foreach(path IN LISTS standard_files)
  get_filename_component(name ${path} NAME_WE)
  file(READ ${path} text)
  string(APPEND standard_library "{\"${name}\", R\"tile(${text})tile\"},\n")
endforeach()
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/include/hkc/Frontend/StandardLibrary.inc
     CONTENT "@standard_library@" @ONLY)

hkc_add_library(HkcFrontend MLIR
  SOURCES Format.cpp Index.cpp Print.cpp PrintBody.cpp Spelling.cpp
          Arithmetic.cpp Builtins.cpp Calls.cpp Control.cpp Diagnostics.cpp Entries.cpp
          Expressions.cpp Fills.cpp Frontend.cpp Generator.cpp Item.cpp Lexer.cpp Library.cpp ParseBody.cpp
          Parser.cpp ProgramControl.cpp Programs.cpp Ranks.cpp Scatter.cpp Schedules.cpp Shapes.cpp
          Statements.cpp Views.cpp
  LINK HkcTileDialect Threads::Threads)
