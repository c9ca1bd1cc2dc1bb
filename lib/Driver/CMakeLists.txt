hkc_add_library(HkcDriver MLIR
  SOURCES Cubins.cpp Doctor.cpp Explain.cpp
          Compile.cpp Externs.cpp Jit.cpp Knobs.cpp Persistent.cpp Problem.cpp Profile.cpp
          Reference.cpp Report.cpp Run.cpp RunRanks.cpp Search.cpp Session.cpp
          Signatures.cpp SizeCases.cpp Tune.cpp Variant.cpp
  LINK HkcExpand HkcFrontend HkcHost HkcInterpreter HkcPipeline HkcToolchain)
hkc_embed_text(HkcDriver Page/page.html Page/page.css Page/page.js Page/figures.js)
# What `hkc doctor` checks.
foreach(name attention distributed/all_reduce gemm gemm_fp8 rmsnorm softmax split_k transpose)
  hkc_embed_text(HkcDriver ../../examples/${name}.tile)
endforeach()
set_source_files_properties(Doctor.cpp PROPERTIES INCLUDE_DIRECTORIES ${PROJECT_BINARY_DIR})

hkc_generate_passes(GpuBinary Driver/GpuBinary)
hkc_add_library(HkcGpuBinary MLIR SOURCES GpuBinary.cpp LINK HkcDriver DEPENDS HkcGpuBinaryGenerated)
