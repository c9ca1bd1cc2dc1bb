hkc_add_library(HkcEmit MLIR SOURCES Calls.cpp Expressions.cpp Persistent.cpp Prelude.cpp Source.cpp
                LINK HkcBlockDialect HkcTarget HkcWaveDialect)
hkc_embed_text(HkcEmit Prelude/Convert.h Prelude/IdleWorkers.h Prelude/Math.h Prelude/Memory.h
               Prelude/Prefetcher.h Prelude/Producer.h Prelude/Ranks.h Prelude/Scheduler.h
               Prelude/Types.h)
