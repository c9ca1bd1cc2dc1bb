hkc_add_unit_test(SourceTest MLIR SOURCES SourceTest.cpp LINK HkcEmit)
