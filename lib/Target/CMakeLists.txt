# What planning and the printer read.
hkc_add_library(HkcTarget
  SOURCES Fma.cpp Names.cpp Target.cpp AMD/Chips.cpp AMD/Mfma.cpp AMD/Wmma.cpp
          NVIDIA/Chips.cpp NVIDIA/TensorCores.cpp
  LINK HkcLayout)
hkc_embed_text(HkcTarget AMD/Cdna2.h AMD/Cdna3.h AMD/Cdna4.h AMD/Numbers.h AMD/Prelude.h
               AMD/Rdna.h AMD/Rdna3.h AMD/Rdna4.h AMD/SwappedSums.h AMD/Tasks.h
               NVIDIA/Fp8.h NVIDIA/Hopper.h NVIDIA/Prelude.h NVIDIA/Tasks.h)

# What convert-block-to-wave calls.
hkc_add_library(HkcTargetLowerings MLIR
  SOURCES Lowerings.cpp AMD/BufferLowering.cpp AMD/MfmaLowering.cpp NVIDIA/CopyLowering.cpp
          NVIDIA/TensorCoreLowering.cpp
  LINK HkcDistribution)
