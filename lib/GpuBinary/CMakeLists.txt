hkc_generate_passes(GpuBinary GpuBinary/GpuBinary)
hkc_add_library(HkcGpuBinary MLIR SOURCES GpuBinary.cpp LINK HkcVariants
                DEPENDS HkcGpuBinaryGenerated)
