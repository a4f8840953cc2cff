# Makes Dependencies.cmake find archives. Debian has none of Zydis, and that of libmicrohttpd needs
# TLS libraries that have none. So those two are built from the folders that scripts/build-static
# unpacks in HEAPSPY_LIBRARY_SOURCES.
set(CMAKE_FIND_LIBRARY_SUFFIXES .a)
set(ZLIB_USE_STATIC_LIBS ON)
set(PKG_CONFIG_ARGN --static)
add_compile_options(-ffunction-sections -fdata-sections)

find_package(PkgConfig REQUIRED)
foreach(container btree flat_hash_map flat_hash_set)
  pkg_check_modules(${container} REQUIRED IMPORTED_TARGET absl_${container})
  add_library(absl::${container} ALIAS PkgConfig::${container})
endforeach()

enable_language(C)
if(HEAPSPY_ARCH STREQUAL x86_64)
  set(zydis ${HEAPSPY_LIBRARY_SOURCES}/zydis)
  file(GLOB sources ${zydis}/src/*.c)
  add_library(static_zydis STATIC ${sources})
  target_include_directories(static_zydis PRIVATE ${zydis}/include ${zydis}/src)
  target_compile_options(static_zydis PRIVATE -w)
  set_target_properties(static_zydis PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
  set(ZYDIS_LIBRARY static_zydis)
endif()

if(HEAPSPY_SERVE)
  include(ExternalProject)
  set(microhttpd ${HEAPSPY_LIBRARY_SOURCES}/libmicrohttpd)
  set(archive ${PROJECT_BINARY_DIR}/microhttpd/src/microhttpd/.libs/libmicrohttpd.a)
  ExternalProject_Add(microhttpd_archive SOURCE_DIR ${microhttpd} BINARY_DIR microhttpd
    CONFIGURE_COMMAND ${microhttpd}/configure --host=${CMAKE_LIBRARY_ARCHITECTURE}
      CC=${CMAKE_C_COMPILER} CFLAGS=-O2 --disable-shared --disable-https --disable-curl
      --disable-maintainer-mode
    BUILD_COMMAND make -C src/microhttpd libmicrohttpd.la BUILD_BYPRODUCTS ${archive}
    INSTALL_COMMAND "" LOG_CONFIGURE ON LOG_BUILD ON LOG_OUTPUT_ON_FAILURE ON)
  add_library(static_microhttpd INTERFACE)
  add_dependencies(static_microhttpd microhttpd_archive)
  target_include_directories(static_microhttpd SYSTEM INTERFACE ${microhttpd}/src/include)
  target_link_libraries(static_microhttpd INTERFACE ${archive})
  set(MICROHTTPD_LIBRARY static_microhttpd)
endif()
