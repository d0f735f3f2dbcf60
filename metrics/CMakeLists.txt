gpufleet_target(metrics LINK rules ${PROMETHEUS_CORE} ${httplib_LINK_LIBRARIES})
# Only this file gets cpp-httplib's flags and macros, so that all others can share their precompiled headers.
set_source_files_properties(http_server.cpp PROPERTIES COMPILE_OPTIONS "${httplib_CFLAGS}" SKIP_PRECOMPILE_HEADERS ON
                                                       SKIP_UNITY_BUILD_INCLUSION ON)
