# It is copied to machines that have a card and nothing else, so all that it loads is the runtime,
# from its own folder first.
add_executable(hkc-measure Main.cpp)
target_link_libraries(hkc-measure PRIVATE HkcHost ${LLVM_LIBRARY_DIR}/libLLVMSupport.a
                      ${LLVM_LIBRARY_DIR}/libLLVMDemangle.a Threads::Threads ${CMAKE_DL_LIBS})
target_link_options(hkc-measure PRIVATE -static-libstdc++ -static-libgcc LINKER:--gc-sections)
set_target_properties(hkc-measure PROPERTIES BUILD_RPATH "$ORIGIN" INSTALL_RPATH "$ORIGIN;$ORIGIN/../lib")
