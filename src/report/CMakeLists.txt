heapspy_layer(report USES base PRIVATE nlohmann_json::nlohmann_json)
