# What `cmake --install` puts in place. No file holds the prefix, so an installation can be moved.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)
set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME main)
set(made ${PROJECT_BINARY_DIR}/generated)

# Sets `to_NAME` to the way from the folder `from` to CMAKE_INSTALL_NAME.
function(marq_way from name)
  file(RELATIVE_PATH way ${from} ${CMAKE_INSTALL_FULL_${name}})
  set(to_${name} ${way} PARENT_SCOPE)
endfunction()

# The library finds its modules through its run path. On a cluster, the run paths also lead to the
# libraries that the build used, so that their environment modules need not be loaded again.
# The build has the same run paths, with $ORIGIN for its one folder. If they differed, CMake would
# pad the build's with colons, which have the loader take libraries from the current folder.
set(modules marq-${PROJECT_VERSION})
marq_way(${CMAKE_INSTALL_FULL_BINDIR} LIBDIR)
set_target_properties(marq_command PROPERTIES INSTALL_RPATH "$ORIGIN;$ORIGIN/${to_LIBDIR}")
set_target_properties(marq PROPERTIES INSTALL_RPATH "$ORIGIN/${modules};$ORIGIN")
set_target_properties(marq marq_command marq_blas PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON
                      BUILD_WITH_INSTALL_RPATH ON)
install(TARGETS marq_command)
install(TARGETS marq EXPORT marq INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(TARGETS marq_blas DESTINATION ${CMAKE_INSTALL_LIBDIR}/${modules})
install(FILES src/marq.h TYPE INCLUDE)
if(TARGET marq-cuda)
  set_target_properties(marq-cuda PROPERTIES INSTALL_RPATH "${CUDAToolkit_LIBRARY_DIR}"
                        BUILD_WITH_INSTALL_RPATH ON)
  install(TARGETS marq-cuda DESTINATION ${CMAKE_INSTALL_LIBDIR}/${modules} COMPONENT cuda)
endif()

set(package ${CMAKE_INSTALL_LIBDIR}/cmake/marq)
install(EXPORT marq NAMESPACE marq:: FILE marqConfig.cmake DESTINATION ${package})
write_basic_package_version_file(${made}/marqConfigVersion.cmake COMPATIBILITY SameMinorVersion)
install(FILES ${made}/marqConfigVersion.cmake DESTINATION ${package})

marq_way(${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig INCLUDEDIR)
configure_file(${CMAKE_CURRENT_LIST_DIR}/marq.pc.in ${made}/marq.pc @ONLY)
install(FILES ${made}/marq.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

# The command writes these from its own tables.
if(NOT CMAKE_CROSSCOMPILING)
  add_custom_command(OUTPUT ${made}/marq.1 ${made}/marq.bash DEPENDS marq_command marq
                     COMMAND marq_command --man-page > ${made}/marq.1
                     COMMAND marq_command --bash-completion > ${made}/marq.bash)
  add_custom_target(marq_manual ALL DEPENDS ${made}/marq.1 ${made}/marq.bash)
  install(FILES ${made}/marq.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
  install(FILES ${made}/marq.bash RENAME marq
          DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions)
endif()

install(DIRECTORY jobs DESTINATION ${CMAKE_INSTALL_DATADIR}/marq USE_SOURCE_PERMISSIONS
        REGEX "/jobs/((setup|test|quickstart)\\.sh|mpirun\\.env|marq-job)$" EXCLUDE)
marq_way(${CMAKE_INSTALL_FULL_DATADIR}/marq/jobs BINDIR)
file(READ jobs/marq-job script)
string(REGEX REPLACE "\nOWN_MARQ=[^\n]*" "\nOWN_MARQ='${to_BINDIR}/marq'" script "${script}")
file(WRITE ${made}/marq-job "${script}")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS jobs/marq-job)
install(PROGRAMS ${made}/marq-job DESTINATION ${CMAKE_INSTALL_DATADIR}/marq/jobs)
install(DIRECTORY docs TYPE DOC)
install(FILES README.md CHANGELOG.md LICENSE TYPE DOC)
