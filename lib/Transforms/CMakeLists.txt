set(declarations ${PROJECT_BINARY_DIR}/include/hkc/Transforms/Passes.h.inc)
hkc_tablegen(${PROJECT_SOURCE_DIR}/include/hkc/Transforms/Passes.td ${declarations}
             -gen-pass-decls -name Step)
add_custom_target(HkcPassesGenerated DEPENDS ${declarations})

hkc_add_library(HkcExpr MLIR SOURCES Expr.cpp LINK HkcAnalysis HkcWaveDialect)
hkc_add_library(HkcTransforms MLIR
  SOURCES AllocateShared.cpp BindSchedule.cpp Boxes.cpp CheckSchedule.cpp CountWaits.cpp
          Defaults.cpp DeferDots.cpp DeferSums.cpp EdgeMasks.cpp FinishDots.cpp FoldScales.cpp
          InsertBarriers.cpp LowerExchanges.cpp MapGrid.cpp MatrixLayouts.cpp
          Passes.cpp PinSums.cpp PipelineLoops.cpp PlaceOperands.cpp PropagateLayouts.cpp
          RelaxArithmetic.cpp SolveSwizzles.cpp SpecialiseWaves.cpp SplitRoles.cpp
  LINK HkcConversion
  DEPENDS HkcPassesGenerated)
