# A project that uses an installed Ebb, as scripts/test-install builds it.
cmake_minimum_required(VERSION 3.16)
project(uses_ebb LANGUAGES C CXX)

find_package(Ebb 2 QUIET)
if(Ebb_FOUND)
  message(FATAL_ERROR "Ebb ${Ebb_VERSION} was accepted for version 2")
endif()
find_package(Ebb 1.0 REQUIRED)
add_compile_options(-Wall -Wextra -Werror)

add_executable(opened classify.cpp)
target_link_libraries(opened PRIVATE Ebb::ebb)

add_executable(linked linked.c)
target_link_libraries(linked PRIVATE Ebb::linked)

add_library(ebb_sqlite MODULE ebb_sqlite.c)
set_target_properties(ebb_sqlite PROPERTIES PREFIX "")
target_link_libraries(ebb_sqlite PRIVATE Ebb::ebb)

file(GENERATE OUTPUT paths CONTENT "$<TARGET_FILE:Ebb::plugin>\n$<TARGET_FILE:Ebb::command>\n")
