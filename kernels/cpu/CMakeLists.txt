# Adds a build of the inner loops to marq_cpu. Further arguments choose its instruction set.
function(marq_cpu_variant name)
  set(target marq_cpu_${name})
  add_library(${target} OBJECT vector/kernels.c vector/dense.c vector/dense_single.c vector/map.c
    vector/forward.c)
  target_link_libraries(${target} PRIVATE marq_settings)
  target_compile_definitions(${target} PRIVATE KERNELS=kernels_${name} KERNELS_NAME="${name}"
    DENSE_DOUBLE=dense_double_${name} DENSE_SINGLE=dense_single_${name} MAP_LOOPS=map_loops_${name}
    FORWARD_LOOPS=forward_loops_${name})
  target_compile_options(${target} PRIVATE -Wall -Wextra $<$<BOOL:${MARQ_WERROR}>:-Werror> ${ARGN})
  # These let the compiler vectorise sqrt and selections, and fuse multiplies with adds.
  target_compile_options(${target} PRIVATE
    -fopenmp-simd -fno-math-errno -fno-trapping-math -ffp-contract=fast)
  if(MARQ_SANITIZE) # Without both, a patch's sums stay in memory, and products take ten times as long.
    target_compile_options(${target} PRIVATE -O2 -fno-sanitize-address-use-after-scope)
  endif()
  target_sources(marq_cpu PRIVATE $<TARGET_OBJECTS:${target}>)
endfunction()

marq_cpu_variant(baseline)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  marq_cpu_variant(avx2 -mavx2 -mfma)
  marq_cpu_variant(avx512 -mavx512f -mavx512dq -mavx512vl -mfma -mprefer-vector-width=512)
endif()

# See library.h.
add_library(marq_blas MODULE blas/module.c)
set_target_properties(marq_blas PROPERTIES OUTPUT_NAME marq-blas)
target_compile_options(marq_blas PRIVATE -Wall -Wextra $<$<BOOL:${MARQ_WERROR}>:-Werror>)
target_link_libraries(marq_blas PRIVATE marq_settings dep::openblas dep::lapacke OpenMP::OpenMP_C)
add_dependencies(marq_cpu marq_blas)
