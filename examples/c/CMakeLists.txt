# A C program that calls a kernel, built against an installed hkc:
#
#   cmake --install build --prefix PREFIX
#   cmake -S examples/c -B demo -DCMAKE_PREFIX_PATH=PREFIX && cmake --build demo && demo/affine

cmake_minimum_required(VERSION 3.22)
project(affine C)

find_package(hkc REQUIRED)
hkc_add_kernels(kernels SOURCES affine.tile TARGETS gfx942 gfx950 sm_90a)

add_executable(affine main.c)
target_link_libraries(affine PRIVATE kernels)

# This one compiles its kernel when it runs.
add_executable(jit jit.c)
target_link_libraries(jit PRIVATE hkc::compiler)
