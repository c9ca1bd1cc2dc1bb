# Finds an LLVM 22 and, unless the user chose a compiler, builds with its Clang.
# Runs before project(), so it cannot use find_package.

# A file of each part, and the package that has it.
set(llvm_parts
    include/llvm/IR/Module.h=llvm-22-dev include/clang/Tooling/Tooling.h=libclang-22-dev
    lib/libclang-cpp.so=libclang-cpp22-dev include/lld/Common/Driver.h=liblld-22-dev
    include/mlir/IR/Builders.h=libmlir-22-dev bin/mlir-tblgen=mlir-22-tools bin/clang++=clang-22
    bin/ld.lld=lld-22)
list(TRANSFORM llvm_parts REPLACE ".*=" "" OUTPUT_VARIABLE llvm_packages)
list(JOIN llvm_packages " " llvm_packages)

find_program(HKC_LLVM_CONFIG NAMES llvm-config-22 llvm-config NAMES_PER_DIR
             HINTS ${CMAKE_PREFIX_PATH} ENV CMAKE_PREFIX_PATH /usr/lib/llvm-22
             PATH_SUFFIXES bin)
if(HKC_LLVM_CONFIG)
  execute_process(COMMAND ${HKC_LLVM_CONFIG} --version OUTPUT_VARIABLE llvm_version)
endif()
if(NOT llvm_version MATCHES "^22\\.")
  unset(HKC_LLVM_CONFIG CACHE)
  message(FATAL_ERROR "hkc needs LLVM 22 to build, and finds none. On Debian and Ubuntu: "
                      "apt install ${llvm_packages}\nOr name its prefix in CMAKE_PREFIX_PATH. In a "
                      "checkout, scripts/quickstart installs it.")
endif()
execute_process(COMMAND ${HKC_LLVM_CONFIG} --prefix OUTPUT_VARIABLE HKC_LLVM_PREFIX
                OUTPUT_STRIP_TRAILING_WHITESPACE)
list(PREPEND CMAKE_PREFIX_PATH ${HKC_LLVM_PREFIX})

set(missing_packages)
foreach(part IN LISTS llvm_parts)
  string(REPLACE "=" ";" part ${part})
  list(POP_FRONT part file package)
  string(REGEX REPLACE "^lib/" "lib*/" pattern ${file})
  file(GLOB found ${HKC_LLVM_PREFIX}/${pattern})
  if(NOT found)
    list(APPEND missing_files ${file})
    list(APPEND missing_packages ${package})
  endif()
endforeach()
if(missing_packages)
  list(JOIN missing_files ", " missing_files)
  list(JOIN missing_packages " " missing_packages)
  message(FATAL_ERROR "The LLVM 22 in ${HKC_LLVM_PREFIX} lacks ${missing_files}. On Debian and "
                      "Ubuntu: apt install ${missing_packages}")
endif()

if(NOT CMAKE_CXX_COMPILER AND NOT DEFINED ENV{CXX})
  set(CMAKE_C_COMPILER ${HKC_LLVM_PREFIX}/bin/clang)
  set(CMAKE_CXX_COMPILER ${HKC_LLVM_PREFIX}/bin/clang++)
endif()
