hkc_generate_passes(Transforms Transforms/Passes)
hkc_add_library(HkcTransforms MLIR
  SOURCES AllocateShared.cpp Balance.cpp BindSchedule.cpp Boxes.cpp CombineAtomics.cpp DeferSums.cpp Expr.cpp
          FinishDots.cpp FlattenLoops.cpp FoldQuotients.cpp FoldScales.cpp FuseAccumulators.cpp HoistIndices.cpp
          HoistLoads.cpp IdlePoints.cpp
          InsertBarriers.cpp InsertRings.cpp KeepPrefetches.cpp
          LowerExchanges.cpp MapGrid.cpp MatrixLayouts.cpp OrderDots.cpp Pieces.cpp PinSums.cpp
          PlaceOperands.cpp PrivatiseAtomics.cpp PropagateLayouts.cpp RecogniseDots.cpp RelaxArithmetic.cpp
          ReadAhead.cpp ShareDraws.cpp SliceProducts.cpp SolveSwizzles.cpp SplitFloats.cpp SplitLoop.cpp
          StageLoads.cpp StageStores.cpp UnrollArithmetic.cpp WidenAccesses.cpp
          Overlap/EdgeMasks.cpp Overlap/Expand.cpp Overlap/Peel.cpp Overlap/Plan.cpp
          Overlap/Planner.cpp Overlap/Roles.cpp
  LINK HkcAnalysis HkcWaveDialect
  DEPENDS HkcTransformsGenerated)
