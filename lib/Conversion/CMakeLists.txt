hkc_generate_passes(Conversion Conversion/Passes)
hkc_add_library(HkcConversion MLIR
  SOURCES TileToBlock.cpp BlockToWave/Arithmetic.cpp BlockToWave/BlockToWave.cpp
          BlockToWave/Elements.cpp
          BlockToWave/Fragments.cpp BlockToWave/GlobalMemory.cpp BlockToWave/MatrixUnits.cpp
          BlockToWave/Ordering.cpp BlockToWave/RarePaths.cpp BlockToWave/Roles.cpp
          BlockToWave/SharedMemory.cpp
  LINK HkcTransforms
  DEPENDS HkcConversionGenerated)
add_subdirectory(LinalgToTile)
