#!/bin/bash
# Prints the install for people without Helm: the chart's controller, with no ClusterPolicy and no driver.
set -euo pipefail
cd "$(dirname "$0")/.."
cat <<'END'
# Made from the Helm chart by `make manifest`. Apply the chart's crds/ first, and set the Deployment's image.
apiVersion: v1
kind: Namespace
metadata:
  name: gpu-operator
  labels:
    # Driver pods are privileged.
    pod-security.kubernetes.io/enforce: privileged
END
# Helm's versions differ in their blank lines.
helm template gpufleet deploy/helm/gpufleet --namespace gpu-operator --kube-version 1.34.0 \
  --set useExistingResources=true | sed '/^# Source: /d; /^$/d'
