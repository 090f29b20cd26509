# The GPU back end, as a module that the library loads when it wants a GPU. Code for 8.0 also runs
# on 8.6 and 8.9, and the driver compiles 9.0's for newer cards.
set(MARQ_CUDA_ARCHITECTURES "75-real;80-real;90" CACHE STRING "The GPUs to build for")
set(CMAKE_CUDA_ARCHITECTURES ${MARQ_CUDA_ARCHITECTURES})
enable_language(CUDA)
find_package(CUDAToolkit 12 REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cu)
list(FILTER sources EXCLUDE REGEX "/lined\\.cu$")
add_library(marq-cuda MODULE ${sources})
# Its instructions exist on 9.0 alone, and no other card runs it.
add_library(marq_cuda_lined OBJECT dense/lined.cu)
set_target_properties(marq_cuda_lined PROPERTIES CUDA_ARCHITECTURES 90a-real)
foreach(target marq-cuda marq_cuda_lined)
  set_target_properties(${target} PROPERTIES CUDA_STANDARD 17 CUDA_VISIBILITY_PRESET hidden)
  target_compile_options(${target} PRIVATE -lineinfo -Xcompiler=-Wall,-Wextra
    $<$<BOOL:${MARQ_WERROR}>:-Werror=all-warnings -Xcompiler=-Werror>)
  target_link_libraries(${target} PRIVATE marq_kernels CUDA::cublas CUDA::cusolver)
endforeach()
target_link_libraries(marq-cuda PRIVATE marq_cuda_lined)
