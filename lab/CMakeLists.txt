add_subdirectory(placement)

gpufleet_target(lab LINK kube placement rules OpenSSL::Crypto)
# In a file of its own, so that no other object depends on where the checkout is.
file(CONFIGURE OUTPUT source_dir.cpp CONTENT "extern const char* const gpufleet_source_dir = R\"(${PROJECT_SOURCE_DIR})\";\n")
target_sources(lab PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/source_dir.cpp)
set_source_files_properties(${CMAKE_CURRENT_BINARY_DIR}/source_dir.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

gpufleet_target(gpufleet-demo PROGRAM SOURCES demo/*.cpp LINK lab)
add_dependencies(gpufleet-demo gpufleet)
