heapspy_layer(serve USES base report control)

if(HEAPSPY_SERVE)
  add_executable(heapspy-http front/main.cpp)
  set_target_properties(heapspy-http PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
  target_link_libraries(heapspy-http PRIVATE heapspy_base heapspy_httplib)
endif()
