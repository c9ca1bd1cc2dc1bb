hkc_add_library(HkcTarget SOURCES Names.cpp Target.cpp AMD/Cdna.cpp NVIDIA/Hopper.cpp LINK HkcLayout)
hkc_embed_text(HkcTarget AMD/Prelude.h AMD/Tasks.h NVIDIA/Prelude.h NVIDIA/Tasks.h)
