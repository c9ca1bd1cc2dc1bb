hkc_add_unit_test(CompilerTest SOURCES CompilerTest.cpp LINK hkc-compiler)
