hkc_generate_dialect(Block)
hkc_add_library(HkcBlockDialect MLIR SOURCES Block.cpp Verify.cpp LINK HkcDialect HkcLayout
                DEPENDS HkcBlockGenerated)
