hkc_add_library(HkcPlot SOURCES Chart.cpp)
