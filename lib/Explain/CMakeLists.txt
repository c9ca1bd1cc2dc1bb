hkc_add_library(HkcExplain MLIR SOURCES Explain.cpp Roofline.cpp LINK HkcPlot HkcProfile)
hkc_embed_text(HkcExplain Page/page.html Page/page.css Page/page.js Page/figures.js)
