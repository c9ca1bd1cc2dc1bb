# Needs only LLVM's support library. Programs choose how to link that, so that one which runs beside
# a card can do without libLLVM.
hkc_add_library(HkcHost
  SOURCES Arguments.cpp Cache.cpp Compare.cpp Conversion.cpp Device.cpp DeviceJudge.cpp Errors.cpp
          Files.cpp Guard.cpp Mpi.cpp Npy.cpp Safetensors.cpp Scoreboard.cpp Tensor.cpp TensorFile.cpp
          TuningPlan.cpp
  LINK HkcBundle hkc-runtime ${CMAKE_DL_LIBS})
target_precompile_headers(HkcHost PRIVATE <llvm/ADT/StringExtras.h> <llvm/Support/Error.h>
                          <llvm/Support/FileSystem.h> <llvm/Support/FormatVariadic.h>
                          <llvm/Support/JSON.h>)
