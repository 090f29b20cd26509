foreach(name operations steps)
  add_executable(${name} ${name}.c)
  target_link_libraries(${name} PRIVATE marq_train)
  set_target_properties(${name} PROPERTIES BUILD_RPATH ${PROJECT_BINARY_DIR})
endforeach()

add_library(predict_driver MODULE predict_driver.c)
target_link_libraries(predict_driver PRIVATE marq)
