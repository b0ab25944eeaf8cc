# A project of its own, against an installed Headrace. It needs no Arrow.
cmake_minimum_required(VERSION 3.20)
project(SendLines LANGUAGES CXX)

find_package(Headrace 0.1 REQUIRED COMPONENTS client)
add_executable(send_lines send_lines.cc)
target_link_libraries(send_lines PRIVATE headrace::client)
