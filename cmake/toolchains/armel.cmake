set(CMAKE_SYSTEM_PROCESSOR arm)
set(triple arm-linux-gnueabi)
include(${CMAKE_CURRENT_LIST_DIR}/debian.cmake)
