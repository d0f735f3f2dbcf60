{apiVersion: v1, kind: ConfigMap, metadata: {name: mirrors}, data: {site.repo: "", Base.repo: ""}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: authorities}, data: {root.crt: ""}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: options}, data: {nvidia.conf: NVreg_EnableGpuFirmware=0}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: topology}, data: {nvidia-topologyd.conf: ""}}
---
{apiVersion: v1, kind: Secret, metadata: {name: tokens}}
---
{apiVersion: v1, kind: Secret, metadata: {name: licence}}
