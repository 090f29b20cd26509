file(GLOB sources CONFIGURE_DEPENDS *.c)
marq_test_program(test_backend marq_train ${sources})
target_link_libraries(test_backend PRIVATE marq_som dep::openblas)
# Modules are found through the run path. A sanitizer's dlopen sees only its older form.
target_link_options(test_backend PRIVATE LINKER:--disable-new-dtags)
set_target_properties(test_backend PROPERTIES BUILD_RPATH ${PROJECT_BINARY_DIR})

if(MARQ_SANITIZE)
  set(cases small)
  # The independent answers take most of the time, and are not what is being checked.
  set_source_files_properties(reference.c dense_reference.c PROPERTIES
                              COMPILE_OPTIONS "-fno-sanitize=all;-O2")
endif()
foreach(device cpu gpu)
  add_test(NAME backend_${device} COMMAND test_backend ${device} ${cases})
  set_tests_properties(backend_${device} PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 1200)
endforeach()
