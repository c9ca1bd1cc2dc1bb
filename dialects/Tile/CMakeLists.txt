hkc_generate_dialect(Tile Enums)

hkc_add_library(HkcTileDialect MLIR
  SOURCES Contents.cpp Dialect.cpp Fold.cpp Form.cpp Numbers.cpp Ops.cpp Settings.cpp Sparse.cpp
  DEPENDS HkcTileGenerated)
# The interpreter spends its time here.
set_source_files_properties(Numbers.cpp PROPERTIES SKIP_PRECOMPILE_HEADERS ON
                            COMPILE_OPTIONS "-O2;-ffp-contract=off")
