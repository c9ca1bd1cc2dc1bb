hkc_add_unit_test(RangesTest MLIR SOURCES RangesTest.cpp LINK HkcAnalysis)
