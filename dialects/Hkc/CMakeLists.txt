hkc_generate_dialect(Hkc Enums)
hkc_add_library(HkcDialect MLIR SOURCES Hkc.cpp LINK HkcTileDialect DEPENDS HkcHkcGenerated)
