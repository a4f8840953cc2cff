heapspy_layer(report USES base PRIVATE nlohmann_json::nlohmann_json PkgConfig::pugixml ZLIB::ZLIB)
target_compile_definitions(heapspy_report PRIVATE HEAPSPY_VERSION="${PROJECT_VERSION}")
file(GLOB renderers CONFIGURE_DEPENDS render/*.cpp)
target_sources(heapspy_report PRIVATE ${renderers})

file(GLOB page_parts html/* ${PROJECT_SOURCE_DIR}/third_party/charts/charts.min.*)
set_source_files_properties(render/html_writer.cpp PROPERTIES
  OBJECT_DEPENDS "${page_parts}" COMPILE_DEFINITIONS HEAPSPY_SOURCE="${PROJECT_SOURCE_DIR}")
