# scripts/setup.sh lists the Debian package of each.
include(${CMAKE_CURRENT_LIST_DIR}/library_dependencies.cmake)

find_package(CLI11 REQUIRED)
find_package(CURL REQUIRED)
find_package(Boost REQUIRED)
find_package(SQLite3 REQUIRED)
find_package(pugixml REQUIRED)
find_library(SQLITECPP_LIBRARY SQLiteCpp REQUIRED)
find_library(CSV_LIBRARY csv REQUIRED)
find_file(CHART_JS chart.min.js PATHS /usr/share/javascript/chart.js REQUIRED DOC "Chart.js 3, for the dashboard")
find_program(FLATC flatc REQUIRED)

list(APPEND CMAKE_MODULE_PATH ${CMAKE_CURRENT_LIST_DIR})
find_package(XNNPACK)
