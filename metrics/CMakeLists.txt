gpufleet_target(metrics LINK rules ${PROMETHEUS_CORE} ${CIVETWEB})
