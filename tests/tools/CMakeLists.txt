add_executable(time_unwinders time_unwinders.cpp)
target_compile_options(time_unwinders PRIVATE -fno-omit-frame-pointer)
target_link_libraries(time_unwinders PRIVATE heapspy_probe)
