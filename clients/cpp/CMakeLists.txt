cmake_minimum_required(VERSION 3.18)
project(epcc_example_client CXX)

find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)
pkg_check_modules(GRPC REQUIRED IMPORTED_TARGET grpc++ protobuf)
find_program(PROTOC protoc REQUIRED)
find_program(GRPC_CPP_PLUGIN grpc_cpp_plugin REQUIRED)

set(PROTO_ROOT "${PROJECT_SOURCE_DIR}/../../proto")
set(STUB "${PROJECT_BINARY_DIR}/epcc/v1/planner")
add_custom_command(
  OUTPUT "${STUB}.pb.cc" "${STUB}.pb.h" "${STUB}.grpc.pb.cc" "${STUB}.grpc.pb.h"
  COMMAND "${PROTOC}" -I "${PROTO_ROOT}" --cpp_out=. --grpc_out=. "--plugin=protoc-gen-grpc=${GRPC_CPP_PLUGIN}"
          epcc/v1/planner.proto
  DEPENDS "${PROTO_ROOT}/epcc/v1/planner.proto"
  VERBATIM)

add_library(epcc_stubs STATIC "${STUB}.pb.cc" "${STUB}.grpc.pb.cc")
target_compile_features(epcc_stubs PUBLIC cxx_std_17)
target_include_directories(epcc_stubs SYSTEM PUBLIC "${PROJECT_BINARY_DIR}")
target_link_libraries(epcc_stubs PUBLIC PkgConfig::GRPC Threads::Threads)

add_executable(epcc-client main.cc)
target_compile_options(epcc-client PRIVATE -Wall -Wextra)
target_link_libraries(epcc-client PRIVATE epcc_stubs)
