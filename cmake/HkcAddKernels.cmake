# hkc_add_kernels(<name> SOURCES <file.tile>...
#                 [TARGETS <target>...]                # default: gfx942 gfx950 sm_90a
#                 [KERNELS <name>...]                  # default: all that each file defines
#                 [DEFINES <NAME=INT>...] [SCHEDULE <text>])
#
# Compiles each file.tile to the header file.h. If <name> is a target already, it can include the
# headers and is linked with the runtime. Otherwise <name> becomes a library that does the same for
# whoever links it. A header is rebuilt when its file, an import or the compiler changes.
function(hkc_add_kernels name)
  cmake_parse_arguments(PARSE_ARGV 1 ARG "" "" "SOURCES;TARGETS;KERNELS;DEFINES;SCHEDULE")
  if(ARG_UNPARSED_ARGUMENTS OR NOT ARG_SOURCES)
    message(FATAL_ERROR "Usage: hkc_add_kernels(<name> SOURCES <file.tile>... [TARGETS ...] "
                        "[KERNELS ...] [DEFINES ...] [SCHEDULE <text>])")
  endif()
  if(NOT ARG_TARGETS)
    set(ARG_TARGETS gfx942 gfx950 sm_90a)
  endif()
  list(TRANSFORM ARG_TARGETS PREPEND --target=)
  list(TRANSFORM ARG_KERNELS PREPEND --kernel=)
  list(TRANSFORM ARG_DEFINES PREPEND -D)
  set(options ${ARG_TARGETS} ${ARG_KERNELS} ${ARG_DEFINES})
  if(NOT ARG_KERNELS)
    list(APPEND options --all)
  endif()
  if(ARG_SCHEDULE)
    list(JOIN ARG_SCHEDULE "$<SEMICOLON>" schedule)
    list(APPEND options "--schedule=${schedule}")
  endif()

  set(folder ${CMAKE_CURRENT_BINARY_DIR}/${name}.kernels)
  file(MAKE_DIRECTORY ${folder})
  set(headers)
  foreach(source IN LISTS ARG_SOURCES)
    get_filename_component(source ${source} ABSOLUTE)
    get_filename_component(stem ${source} NAME_WLE)
    set(header ${folder}/${stem}.h)
    add_custom_command(OUTPUT ${header} DEPENDS ${source} hkc::hkc DEPFILE ${header}.d
      COMMAND hkc::hkc compile ${source} ${options} -o ${header} --depfile ${header}.d
      COMMENT "Compiling the kernels of ${source}" VERBATIM)
    list(APPEND headers ${header})
  endforeach()

  if(TARGET ${name})
    target_sources(${name} PRIVATE ${headers})
    target_include_directories(${name} PRIVATE ${folder})
    target_link_libraries(${name} PRIVATE hkc::runtime)
  else()
    add_custom_target(${name}_headers DEPENDS ${headers})
    add_library(${name} INTERFACE)
    add_dependencies(${name} ${name}_headers)
    target_include_directories(${name} INTERFACE ${folder})
    target_link_libraries(${name} INTERFACE hkc::runtime)
  endif()
endfunction()
