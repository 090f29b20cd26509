# `cpack` makes the package marq and, if the GPU back end was built, marq-cuda. Only the second
# brings in CUDA. dpkg-shlibdeps finds the dependencies of each.
set(CPACK_GENERATOR DEB)
set(CPACK_SOURCE_GENERATOR "")
set(CPACK_PACKAGE_CONTACT "The marq authors")
set(CPACK_STRIP_FILES ON)
set(CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS
    OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)

get_target_property(soversion marq SOVERSION)
file(WRITE ${made}/shlibs "libmarq ${soversion} marq (>= ${PROJECT_VERSION})\n")
file(WRITE ${made}/triggers "activate-noawait ldconfig\n")
set(CPACK_COMPONENTS_ALL main)
set(CPACK_DEBIAN_MAIN_PACKAGE_CONTROL_EXTRA ${made}/shlibs ${made}/triggers)
set(CPACK_DEBIAN_MAIN_PACKAGE_NAME marq)
set(CPACK_DEBIAN_MAIN_PACKAGE_RECOMMENDS mpi-default-bin)
set(CPACK_DEBIAN_MAIN_PACKAGE_SUGGESTS marq-cuda)
set(CPACK_DEBIAN_MAIN_DESCRIPTION
    "The command, and the C library with its header. They run on CPUs, alone or under MPI.")

if(TARGET marq-cuda)
  list(APPEND CPACK_COMPONENTS_ALL cuda)
  # dpkg-shlibdeps misses a CUDA that dpkg did not install. These are NVIDIA's names for it.
  set(cuda ${CUDAToolkit_VERSION_MAJOR}-${CUDAToolkit_VERSION_MINOR})
  set(CPACK_DEBIAN_CUDA_PACKAGE_RECOMMENDS "cuda-libraries-${cuda}, libnccl2")
  set(CPACK_DEBIAN_CUDA_PACKAGE_DEPENDS "marq (= ${PROJECT_VERSION})")
  set(CPACK_DEBIAN_CUDA_DESCRIPTION
      "The back end for NVIDIA GPUs. It needs a driver and CUDA ${CUDAToolkit_VERSION_MAJOR}.")
endif()

install(FILES LICENSE TYPE DOC RENAME copyright)
include(CPack)
