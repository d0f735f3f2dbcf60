gpufleet_target(kube LINK rules CURL::libcurl OpenSSL::SSL yaml-cpp)
