apiVersion: v2
name: gpu-operator
description: Stands in for a release of the GPU Operator, with the objects that a takeover meets
version: 1.0.0
