add_executable(time_unwinders time_unwinders.cpp)
target_compile_options(time_unwinders PRIVATE -fno-omit-frame-pointer)
target_link_libraries(time_unwinders PRIVATE heapspy_probe)

# For scripts/holder-accuracy.
enable_language(C)
add_library(allocation_log MODULE allocation_log.c)
target_link_libraries(allocation_log PRIVATE ${CMAKE_DL_LIBS})

add_executable(block_types block_types.cpp)
heapspy_optimise_less(block_types)
target_link_libraries(block_types PRIVATE heapspy_holders heapspy_snapshot)
