cmake_minimum_required(VERSION 3.18)
project(heat LANGUAGES Fortran)

find_package(rhocast 0.1 REQUIRED)

add_executable(heat heat.f90)
target_link_libraries(heat PRIVATE rhocast::fortran)
