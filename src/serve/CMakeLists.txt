heapspy_layer(serve USES base report control)

if(HEAPSPY_SERVE)
  add_executable(heapspy-http front/main.cpp front/client.cpp front/front.cpp front/pages.cpp
                              front/responder.cpp)
  heapspy_unite(heapspy-http)
  set_target_properties(heapspy-http PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
  target_link_libraries(heapspy-http PRIVATE heapspy_base ${MICROHTTPD_LIBRARY})
endif()
