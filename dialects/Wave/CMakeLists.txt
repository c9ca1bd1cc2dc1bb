hkc_generate_dialect(Wave Enums)
hkc_add_library(HkcWaveDialect MLIR SOURCES Dialect.cpp Ops.cpp Types.cpp
                LINK HkcTileDialect DEPENDS HkcWaveGenerated)
