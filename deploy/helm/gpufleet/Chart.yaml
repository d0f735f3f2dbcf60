apiVersion: v2
name: gpufleet
description: Installs and upgrades NVIDIA GPU drivers and the rest of the GPU stack on large Kubernetes fleets, within a budget
type: application
version: 0.2.0
appVersion: 0.2.0
kubeVersion: ">=1.29.0-0"
keywords: [gpu, nvidia, driver]
