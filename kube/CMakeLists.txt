gpufleet_target(kube SOURCES */*.cpp LINK base CURL::libcurl OpenSSL::SSL yaml-cpp)
