hkc_add_library(HkcGradient MLIR
  SOURCES Accesses.cpp Control.cpp Copies.cpp Jobs.cpp Linearity.cpp Normalise.cpp Programs.cpp
          Regrid.cpp Rules.cpp Stages.cpp Sweep.cpp
  LINK HkcFrontend HkcLoops)
