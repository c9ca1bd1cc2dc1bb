hkc_generate_passes(LinalgToTile Conversion/LinalgToTile)
hkc_add_library(HkcLinalgToTile MLIR
  SOURCES Functions.cpp Kernel.cpp Library.cpp Loops.cpp Program.cpp Scalars.cpp Tensors.cpp
  LINK HkcFrontend
  DEPENDS HkcLinalgToTileGenerated)
