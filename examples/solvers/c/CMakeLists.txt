cmake_minimum_required(VERSION 3.18)
project(poisson LANGUAGES C)

find_package(rhocast 0.1 REQUIRED)

add_executable(poisson poisson.c)
target_link_libraries(poisson PRIVATE rhocast::rhocast m)
