apiVersion: config.openshift.io/v1
kind: ClusterVersion
metadata: {name: version}
status:
  history:
    - {state: Partial, version: 4.18.1}
    - {state: Completed, version: 4.17.9}
---
apiVersion: config.openshift.io/v1
kind: Proxy
metadata: {name: cluster}
spec:
  httpProxy: http://egress.example:80
  httpsProxy: http://egress.example:443
  noProxy: .cluster.local
  trustedCA: {name: site-bundle}
---
apiVersion: image.openshift.io/v1
kind: ImageStream
metadata: {name: driver-toolkit, namespace: openshift}
spec:
  tags:
    - {name: latest, from: {kind: DockerImage, name: "registry.example/toolkit:latest"}}
    - {name: 417.94.202412180008-0, from: {kind: DockerImage, name: "registry.example/toolkit:417"}}
