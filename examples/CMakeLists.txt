add_executable(leaky_service leaky_service.cpp)
target_compile_options(leaky_service PRIVATE -O2 -g -fomit-frame-pointer)
