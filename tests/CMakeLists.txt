add_subdirectory(targets)
add_subdirectory(tools)
add_subdirectory(unit)
