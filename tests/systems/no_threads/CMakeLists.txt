cmake_minimum_required(VERSION 3.16)
project(no_threads LANGUAGES C)

find_package(Ebb 1.0 REQUIRED)
add_executable(host host.c)
target_link_libraries(host PRIVATE Ebb::ebb)
