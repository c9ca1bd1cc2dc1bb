hkc_generate_passes(Expand Transforms/Expand)
hkc_add_library(HkcExpand MLIR
  SOURCES Expand.cpp Messages.cpp Reloads.cpp Searches.cpp Selection.cpp
  LINK HkcTileDialect
  DEPENDS HkcExpandGenerated)
