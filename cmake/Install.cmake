# What `cmake --install` installs. The component Tools is all that compiling and running kernels
# needs, and is what the Python package holds. Libraries is for those who build on hkc with MLIR.

include(CMakePackageConfigHelpers)
set(HKC_PACKAGE_FOLDER lib/cmake/hkc)

set_target_properties(hkc hkc-compiler hkc-sim PROPERTIES
                      INSTALL_RPATH "$ORIGIN/../lib;${LLVM_LIBRARY_DIR}")
set_target_properties(hkc-compiler PROPERTIES EXPORT_NAME compiler)
set_target_properties(hkc-runtime PROPERTIES EXPORT_NAME runtime)
target_include_directories(hkc-runtime INTERFACE $<INSTALL_INTERFACE:include>)

install(TARGETS hkc hkc-compiler hkc-runtime EXPORT hkcToolsTargets COMPONENT Tools
        RUNTIME DESTINATION bin LIBRARY DESTINATION lib)
install(TARGETS hkc-sim COMPONENT Tools DESTINATION lib)
install(TARGETS hkc-measure COMPONENT Tools DESTINATION bin)
install(FILES include/hkc/compiler.h include/hkc/runtime.h include/hkc/world.h
        DESTINATION include/hkc COMPONENT Tools)
install(EXPORT hkcToolsTargets NAMESPACE hkc:: DESTINATION ${HKC_PACKAGE_FOLDER} COMPONENT Tools)

get_property(libraries GLOBAL PROPERTY HKC_LIBRARIES)
foreach(library IN LISTS libraries)
  string(REGEX REPLACE "^Hkc" "" name ${library})
  list(APPEND HKC_EXPORTED_LIBRARIES hkc::${name})
  set_target_properties(${library} PROPERTIES EXPORT_NAME ${name})
endforeach()
set_target_properties(hkc-opt HkcPlugin PROPERTIES INSTALL_RPATH "$ORIGIN/../lib;${LLVM_LIBRARY_DIR}")

install(TARGETS ${libraries} hkc-opt HkcPlugin EXPORT hkcLibrariesTargets COMPONENT Libraries
        RUNTIME DESTINATION bin LIBRARY DESTINATION lib ARCHIVE DESTINATION lib
        INCLUDES DESTINATION include)
install(DIRECTORY include/hkc ${PROJECT_BINARY_DIR}/include/hkc DESTINATION include
        COMPONENT Libraries FILES_MATCHING PATTERN *.h PATTERN *.h.inc PATTERN *.td)
install(EXPORT hkcLibrariesTargets NAMESPACE hkc:: DESTINATION ${HKC_PACKAGE_FOLDER}
        COMPONENT Libraries)

configure_file(cmake/hkcConfig.cmake.in package/hkcConfig.cmake @ONLY)
write_basic_package_version_file(${PROJECT_BINARY_DIR}/package/hkcConfigVersion.cmake
                                 COMPATIBILITY SameMinorVersion)
install(FILES ${PROJECT_BINARY_DIR}/package/hkcConfig.cmake
              ${PROJECT_BINARY_DIR}/package/hkcConfigVersion.cmake cmake/HkcAddKernels.cmake
        DESTINATION ${HKC_PACKAGE_FOLDER} COMPONENT Tools)
