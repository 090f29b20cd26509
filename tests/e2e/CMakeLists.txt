marq_test_program(api_test marq api.c)
target_compile_definitions(api_test PRIVATE FIXTURES="${PROJECT_SOURCE_DIR}/tests/unit/fixtures")
add_test(NAME api COMMAND api_test)
add_test(NAME api_3_ranks COMMAND ${MPIEXEC_EXECUTABLE} ${MPIEXEC_NUMPROC_FLAG} 3 $<TARGET_FILE:api_test>)
set_tests_properties(api api_3_ranks PROPERTIES LABELS e2e TIMEOUT 300
                     ENVIRONMENT "${environment};CMOCKA_TEST_ABORT=1")

marq_test_program(resume_test marq resume.c)
add_test(NAME resume COMMAND resume_test)
add_test(NAME resume_2_ranks COMMAND ${MPIEXEC_EXECUTABLE} ${MPIEXEC_NUMPROC_FLAG} 2 $<TARGET_FILE:resume_test>)
set_tests_properties(resume resume_2_ranks PROPERTIES LABELS e2e TIMEOUT 600)
set_tests_properties(resume_2_ranks PROPERTIES
                     ENVIRONMENT "${environment};CMOCKA_TEST_ABORT=1;ASAN_OPTIONS=detect_leaks=0")

marq_test_program(embedding_test "marq;pthread" embedding.c)
target_compile_definitions(embedding_test PRIVATE FIXTURES="${PROJECT_SOURCE_DIR}/tests/unit/fixtures")
marq_test_program(communicator_test "marq;MPI::MPI_C" communicator.c)
add_test(NAME embedding COMMAND embedding_test)
add_test(NAME communicator COMMAND ${MPIEXEC_EXECUTABLE} ${MPIEXEC_NUMPROC_FLAG} 3 $<TARGET_FILE:communicator_test>)
set_tests_properties(embedding communicator PROPERTIES LABELS e2e TIMEOUT 300
                     ENVIRONMENT "${environment};CMOCKA_TEST_ABORT=1")

# The python3 on PATH may be a private one that cannot see the system's packages.
foreach(candidate ${Python3_EXECUTABLE} python3 /usr/bin/python3)
  execute_process(COMMAND ${candidate} -c "import h5py, numpy, pytest" RESULT_VARIABLE failed
                  OUTPUT_QUIET ERROR_QUIET)
  if(NOT failed)
    set(python ${candidate})
    break()
  endif()
endforeach()
if(NOT python)
  message(STATUS "No python3 has h5py, numpy and pytest: the command's tests are left out")
  return()
endif()

file(GLOB files CONFIGURE_DEPENDS test_*.py)
# These start hundreds of processes, which sanitizers make slow.
if(MARQ_SANITIZE AND NOT "$ENV{MARQ_SLOW}")
  list(FILTER files EXCLUDE REGEX
       "test_(checkpoints|command|faults|hosts|ranks|search|slurm|study|training|usage)\\.py")
endif()
# These only compile and package what the other tests have run.
if(MARQ_SANITIZE)
  list(FILTER files EXCLUDE REGEX "test_(export_runs|install|manual)\\.py")
endif()
foreach(file ${files})
  string(REGEX REPLACE ".*/test_(.*)\\.py" "e2e_\\1" name ${file})
  add_test(NAME ${name} COMMAND ${python} -B -m pytest -q -rs -p no:cacheprovider ${file})
  # A file none of whose tests ran counts as skipped.
  set_tests_properties(${name} PROPERTIES LABELS e2e TIMEOUT 1800
                       SKIP_REGULAR_EXPRESSION "\n[0-9]+ skipped in"
                       ENVIRONMENT "MARQ=$<TARGET_FILE:marq_command>;MPIEXEC=${MPIEXEC_EXECUTABLE}")
endforeach()
