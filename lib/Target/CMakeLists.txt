# What planning and the printer read.
hkc_add_library(HkcTarget
  SOURCES Names.cpp Target.cpp AMD/Cdna.cpp AMD/Mfma.cpp NVIDIA/Chips.cpp NVIDIA/TensorCores.cpp
  LINK HkcLayout)
hkc_embed_text(HkcTarget AMD/Cdna2.h AMD/Cdna3.h AMD/Cdna4.h AMD/Numbers.h AMD/Prelude.h
               AMD/Tasks.h NVIDIA/Fp8.h NVIDIA/Hopper.h NVIDIA/Prelude.h NVIDIA/Tasks.h)

# What convert-block-to-wave calls.
hkc_add_library(HkcTargetLowerings MLIR
  SOURCES Lowerings.cpp AMD/BufferLowering.cpp AMD/MfmaLowering.cpp NVIDIA/CopyLowering.cpp
          NVIDIA/TensorCoreLowering.cpp
  LINK HkcDistribution)
