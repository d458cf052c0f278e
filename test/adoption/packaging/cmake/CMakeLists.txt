cmake_minimum_required(VERSION 3.16)
project(app C)

find_package(PkgConfig REQUIRED)
pkg_check_modules(pqpool REQUIRED IMPORTED_TARGET pqpool)

add_executable(app app.c)
target_link_libraries(app PkgConfig::pqpool)
