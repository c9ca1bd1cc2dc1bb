# Tools that use hkc as their GPU back end. Configure with -DCMAKE_PREFIX_PATH=<where hkc is installed>.
cmake_minimum_required(VERSION 3.22)
project(linalg-to-binary LANGUAGES C CXX)

find_package(hkc REQUIRED COMPONENTS Libraries)

add_executable(linalg-to-binary Main.cpp)
target_link_libraries(linalg-to-binary PRIVATE hkc::InitAll)

add_executable(own-pass OwnPass.cpp)
target_link_libraries(own-pass PRIVATE hkc::Frontend hkc::Pipeline)
