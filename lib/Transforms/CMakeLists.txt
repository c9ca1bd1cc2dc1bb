hkc_generate_passes(Transforms Transforms/Passes)
hkc_add_library(HkcTransforms MLIR
  SOURCES AllocateShared.cpp BindSchedule.cpp Boxes.cpp DeferSums.cpp Expr.cpp
          FinishDots.cpp FoldScales.cpp FuseAccumulators.cpp InsertBarriers.cpp InsertRings.cpp
          LowerExchanges.cpp MapGrid.cpp MatrixLayouts.cpp PinSums.cpp PlaceOperands.cpp
          PropagateLayouts.cpp RelaxArithmetic.cpp SolveSwizzles.cpp StageStores.cpp
          Overlap/EdgeMasks.cpp Overlap/Expand.cpp Overlap/Peel.cpp Overlap/Plan.cpp
          Overlap/Planner.cpp Overlap/Roles.cpp
  LINK HkcAnalysis HkcWaveDialect
  DEPENDS HkcTransformsGenerated)
