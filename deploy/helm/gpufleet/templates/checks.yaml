{{- /* The schema leaves these two maps open for the GPU Operator's other values, so it cannot see a misspelling. */}}
{{- include "gpufleet.refuseNearMisses" (list (omit .Values "vGPUManager") "" (list "controller" "useExistingResources" "keepDrivers" "rolloutPolicy" "monitoring" "driver" "daemonsets" "gdrcopy" "clusterPolicy" "hostPaths" "sandboxWorkloads" "vgpuManager" "extraObjects")) }}
{{- include "gpufleet.refuseNearMisses" (list .Values.operator "operator." (list "use_ocp_driver_toolkit")) }}
