hkc_add_library(HkcDoctor MLIR SOURCES Doctor.cpp LINK HkcRun)
# What `hkc doctor` checks.
foreach(name attention distributed/all_reduce gemm gemm_fp8 rmsnorm softmax split_k transpose)
  hkc_embed_text(HkcDoctor ../../examples/${name}.tile)
endforeach()
set_source_files_properties(Doctor.cpp PROPERTIES INCLUDE_DIRECTORIES ${PROJECT_BINARY_DIR})
