hkc_add_unit_test(VariantTest MLIR SOURCES VariantTest.cpp LINK HkcVariants)
target_compile_definitions(VariantTest PRIVATE INPUT="${CMAKE_CURRENT_SOURCE_DIR}/../../../examples/add.tile")
# The test's own lowerKernel comes first, and the rest of that file is still needed.
target_link_options(VariantTest PRIVATE LINKER:--allow-multiple-definition)
