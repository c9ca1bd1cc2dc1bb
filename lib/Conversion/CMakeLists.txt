hkc_generate_passes(Conversion Conversion/Passes)
hkc_add_library(HkcConversion MLIR
  SOURCES TileToBlock.cpp
  LINK HkcTransforms
  DEPENDS HkcConversionGenerated)
add_subdirectory(BlockToWave)
add_subdirectory(LinalgToTile)
