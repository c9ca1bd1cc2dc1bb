# Supplies the wheel's native part: hkc's install components Tools and Standalone. pip runs this;
# see pyproject.toml. HKC_WHEEL_FROM, in the environment, names a build folder to use in place of a
# new one.

cmake_minimum_required(VERSION 3.22)
project(hkc-wheel NONE)

if(DEFINED ENV{HKC_WHEEL_FROM})
  set(build $ENV{HKC_WHEEL_FROM})
  if(NOT IS_ABSOLUTE "${build}" OR NOT EXISTS "${build}/CMakeCache.txt")
    message(FATAL_ERROR "HKC_WHEEL_FROM must be the absolute path of a build folder of hkc.")
  endif()
else()
  set(build ${PROJECT_BINARY_DIR}/hkc)
  # The build back end sets these to whatever built Python. hkc is built with its LLVM's Clang.
  unset(ENV{CC})
  unset(ENV{CXX})
  execute_process(COMMAND ${CMAKE_COMMAND} -S ${PROJECT_SOURCE_DIR}/.. -B ${build}
                          -G ${CMAKE_GENERATOR} -DCMAKE_MAKE_PROGRAM=${CMAKE_MAKE_PROGRAM}
                          -DHKC_BUILD_TESTS=OFF -DHKC_WERROR=OFF
                  COMMAND_ERROR_IS_FATAL ANY)
endif()

include(ProcessorCount)
ProcessorCount(jobs)
add_custom_target(tools ALL USES_TERMINAL
  COMMAND ${CMAKE_COMMAND} --build ${build} --parallel ${jobs} --target hkc-standalone)

install(CODE "set(build [[${build}]])")
install(CODE [[
  set(ENV{CMAKE_INSTALL_ALWAYS} 1)
  foreach(component Tools Standalone)
    execute_process(COMMAND ${CMAKE_COMMAND} --install ${build} --component ${component} --strip
                            --prefix ${CMAKE_INSTALL_PREFIX} COMMAND_ERROR_IS_FATAL ANY)
  endforeach()
]])
