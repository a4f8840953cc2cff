# Makes Dependencies.cmake find archives. Debian has none of Zydis or cpp-httplib, so those are built
# from the folders that scripts/build-static unpacks in HEAPSPY_LIBRARY_SOURCES.
set(CMAKE_FIND_LIBRARY_SUFFIXES .a)
set(ZLIB_USE_STATIC_LIBS ON)
set(PKG_CONFIG_ARGN --static)
add_compile_options(-ffunction-sections -fdata-sections)

find_package(PkgConfig REQUIRED)
foreach(container flat_hash_map flat_hash_set)
  pkg_check_modules(${container} REQUIRED IMPORTED_TARGET absl_${container})
  add_library(absl::${container} ALIAS PkgConfig::${container})
endforeach()

if(HEAPSPY_ARCH STREQUAL x86_64)
  enable_language(C)
  set(zydis ${HEAPSPY_LIBRARY_SOURCES}/zydis)
  file(GLOB sources ${zydis}/src/*.c)
  add_library(static_zydis STATIC ${sources})
  target_include_directories(static_zydis PRIVATE ${zydis}/include ${zydis}/src)
  target_compile_options(static_zydis PRIVATE -w)
  set_target_properties(static_zydis PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
  set(ZYDIS_LIBRARY static_zydis)
endif()

add_library(heapspy_httplib INTERFACE)
target_include_directories(heapspy_httplib SYSTEM INTERFACE ${HEAPSPY_LIBRARY_SOURCES}/cpp-httplib)
