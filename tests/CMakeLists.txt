add_subdirectory(targets)
