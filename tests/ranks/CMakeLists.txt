add_test(NAME includes COMMAND ${CMAKE_COMMAND} -DROOT=${PROJECT_SOURCE_DIR} -P
                               ${CMAKE_CURRENT_SOURCE_DIR}/includes.cmake)

foreach(name launch lifetime collectives queue ledger)
  marq_test_program(ranks_${name} marq_mpi ${name}.c support.c)
endforeach()

# A failed assertion aborts, because the other ranks would wait for ever for that rank.
list(APPEND environment CMOCKA_TEST_ABORT=1)

# Further arguments are the command.
function(marq_ranks_test name ranks)
  add_test(NAME ${name} COMMAND ${ARGN})
  set_tests_properties(${name} PROPERTIES TIMEOUT 300 ENVIRONMENT "${environment};EXPECTED_RANKS=${ranks}")
endfunction()
set(mpirun ${MPIEXEC_EXECUTABLE} ${MPIEXEC_NUMPROC_FLAG})

marq_ranks_test(ranks_launch 1 ranks_launch)
foreach(ranks 1 2 3 5)
  marq_ranks_test(ranks_${ranks} ${ranks} ${mpirun} ${ranks} $<TARGET_FILE:ranks_collectives>)
endforeach()
foreach(ranks 1 3 4)
  marq_ranks_test(ranks_queue_${ranks} ${ranks} ${mpirun} ${ranks} $<TARGET_FILE:ranks_queue>)
endforeach()
marq_ranks_test(ranks_ledger 2 ${mpirun} 2 $<TARGET_FILE:ranks_ledger>)
marq_ranks_test(ranks_callers_mpi 2 ${mpirun} 2 $<TARGET_FILE:ranks_lifetime> callers_*)
marq_ranks_test(ranks_singletons 1 ranks_lifetime singletons_*)
marq_ranks_test(ranks_abandon 4 sh -c "said=$(\"$@\") && exit 1 || test \"$? $said\" = '1 reported'" sh
                ${mpirun} 4 $<TARGET_FILE:ranks_lifetime> abandon)

add_library(mock_gpu MODULE mock_gpu.c)
target_link_libraries(mock_gpu PRIVATE marq_cpu)
set_target_properties(mock_gpu PROPERTIES OUTPUT_NAME marq-cuda
                      LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/mock)

if(TARGET dep::nccl_header)
  add_library(mock_nccl SHARED mock_nccl.c)
  target_link_libraries(mock_nccl PRIVATE dep::nccl_header MPI::MPI_C)
  set_target_properties(mock_nccl PROPERTIES OUTPUT_NAME nccl SOVERSION 2
                        LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/mock)
  # Linking it makes it the libnccl.so.2 that dlopen finds. RPATH comes before LD_LIBRARY_PATH.
  marq_test_program(ranks_nccl marq_mpi nccl.c support.c)
  target_link_options(ranks_nccl PRIVATE LINKER:--no-as-needed,--disable-new-dtags)
  target_link_libraries(ranks_nccl PRIVATE mock_nccl)
  marq_ranks_test(ranks_mock_nccl 3 ${mpirun} 3 $<TARGET_FILE:ranks_nccl>)
endif()
