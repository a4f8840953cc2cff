add_executable(heapspy main.cpp command_line.cpp)
set_target_properties(heapspy PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
target_compile_definitions(heapspy PRIVATE HEAPSPY_VERSION="${PROJECT_VERSION}")
target_link_libraries(heapspy PRIVATE heapspy_watch CLI11::CLI11)
