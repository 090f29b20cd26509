find_path(cmocka_INCLUDE_DIR cmocka.h)
find_library(cmocka_LIBRARY cmocka)
if(NOT cmocka_INCLUDE_DIR OR NOT cmocka_LIBRARY)
  message(STATUS "cmocka was not found: the C tests are not built")
  return()
endif()

# A program of cmocka tests. Further arguments are its sources.
function(marq_test_program name library)
  add_executable(${name} ${ARGN})
  target_include_directories(${name} SYSTEM PRIVATE ${cmocka_INCLUDE_DIR})
  target_link_libraries(${name} PRIVATE ${library} marq_settings ${cmocka_LIBRARY})
endfunction()

# For tests that start MPI. Open MPI has no frame pointers, so only AddressSanitizer's slow unwinder
# can show that a leak is its own.
file(STRINGS ${PROJECT_SOURCE_DIR}/jobs/mpirun.env environment REGEX "^[A-Z]")
list(APPEND environment ASAN_OPTIONS=fast_unwind_on_malloc=0)

foreach(folder unit backend ranks e2e fuzz bench)
  add_subdirectory(${folder})
endforeach()
