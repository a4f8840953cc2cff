cmake_minimum_required(VERSION 3.22)
project(heapspy VERSION 0.1.0 LANGUAGES CXX)

option(HEAPSPY_WERROR "Treat compiler warnings as errors" OFF)
option(HEAPSPY_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)
option(BUILD_TESTING "Build the tests and benchmarks" OFF)
option(HEAPSPY_ALL_TESTS "Also those that need more than the core tests do" OFF)
option(HEAPSPY_STATIC "Link statically, as scripts/build-static does" OFF)
option(HEAPSPY_SERVE "Build heapspy-http, for --serve" ON)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_CXX_FLAGS_RELEASE "-O2")
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

add_compile_options(-Wall -Wextra -Wshadow -Wconversion -Wno-sign-conversion
                    -Wno-missing-field-initializers
                    $<$<BOOL:${HEAPSPY_WERROR}>:-Werror>)

include(cmake/Processor.cmake)
if(HEAPSPY_STATIC)
  include(cmake/Static.cmake)
endif()
include(cmake/Dependencies.cmake)
include(cmake/Layers.cmake)

add_subdirectory(src)
add_subdirectory(examples)
add_subdirectory(packaging)
if(BUILD_TESTING)
  enable_testing()
  add_subdirectory(tests)
  include(cmake/Races.cmake)
endif()
