# Made from the Helm chart by `make manifest`. Apply the chart's crds/ first, and set the Deployment's image.
apiVersion: v1
kind: Namespace
metadata:
  name: gpu-operator
  labels:
    # Driver pods are privileged.
    pod-security.kubernetes.io/enforce: privileged
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: gpufleet
  namespace: "gpu-operator"
  labels:
    app.kubernetes.io/name: gpufleet
    app.kubernetes.io/instance: "gpufleet"
    app.kubernetes.io/version: "0.2.0"
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: gpufleet
      app.kubernetes.io/instance: "gpufleet"
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: gpufleet
  namespace: "gpu-operator"
  labels:
    app.kubernetes.io/name: gpufleet
    app.kubernetes.io/instance: "gpufleet"
    app.kubernetes.io/version: "0.2.0"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: gpufleet
  labels:
    app.kubernetes.io/name: gpufleet
    app.kubernetes.io/instance: "gpufleet"
    app.kubernetes.io/version: "0.2.0"
rules:
  # What to do, and reporting on it.
  - {apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions], verbs: [list, watch]}
  - {apiGroups: [nvidia.com], resources: [nvidiadrivers, clusterpolicies], verbs: [list, watch]}
  - {apiGroups: [nvidia.com], resources: [nvidiadrivers/status, clusterpolicies/status], verbs: [patch]}
  - {apiGroups: [gpufleet.io], resources: [rolloutpolicies], verbs: [list, watch]}
  - {apiGroups: [gpufleet.io], resources: [rolloutpolicies/status], verbs: [patch]}
  # Labelling, cordoning and clearing nodes.
  - {apiGroups: [""], resources: [nodes], verbs: [get, list, watch, patch]}
  - {apiGroups: [""], resources: [pods], verbs: [list, watch]}
  - {apiGroups: [""], resources: [pods/eviction], verbs: [create]}
  - {apiGroups: [resource.k8s.io], resources: [resourceclaims], verbs: [get]}
  - {apiGroups: [apps], resources: [daemonsets], verbs: [get]}
  # Events about nodes and other cluster-scoped objects live in "default", and those about an evicted pod beside it.
  - {apiGroups: [""], resources: [events], verbs: [create]}
  # For psa.enabled. A Role cannot allow a watch of a Namespace.
  - apiGroups: [""]
    resources: [namespaces]
    resourceNames: ["gpu-operator"]
    verbs: [get, list, watch, patch]
  # The driver pods' own permissions. A takeover replaces the owner references of these and of the other objects that
  # driver pods need, which OwnerReferencesPermissionEnforcement (on in OpenShift) allows only to who may delete them.
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterroles, clusterrolebindings]
    verbs: [list, watch, create, patch, delete]
  # Held only to be granted to driver pods: with neither escalate nor bind, it can grant nothing that it lacks.
  - {apiGroups: [""], resources: [nodes], verbs: [update]}
  - {apiGroups: [""], resources: [pods], verbs: [get]}
  - {apiGroups: [resource.k8s.io], resources: [resourceclaims], verbs: [list]}
  - {apiGroups: [config.openshift.io], resources: [clusterversions], verbs: [get, list]}
  # OpenShift. Elsewhere these groups do not exist.
  - {apiGroups: [config.openshift.io], resources: [clusterversions], resourceNames: [version], verbs: [list, watch]}
  - {apiGroups: [config.openshift.io], resources: [proxies], resourceNames: [cluster], verbs: [list, watch]}
  - {apiGroups: [image.openshift.io], resources: [imagestreams], resourceNames: [driver-toolkit], verbs: [list, watch]}
  - apiGroups: [security.openshift.io]
    resources: [securitycontextconstraints]
    verbs: [list, watch, create, patch, delete]
---
# For people who run `gpufleet status`, `explain`, `history` and `plan`. Both are bound to nobody.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: gpufleet-reader
  labels:
    app.kubernetes.io/name: gpufleet
    app.kubernetes.io/instance: "gpufleet"
    app.kubernetes.io/version: "0.2.0"
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [list, watch]}
  - {apiGroups: [nvidia.com], resources: [nvidiadrivers, clusterpolicies], verbs: [get, list, watch]}
  - {apiGroups: [gpufleet.io], resources: [rolloutpolicies], verbs: [get, list, watch]}
  - {apiGroups: [config.openshift.io], resources: [clusterversions, proxies], verbs: [list, watch]}
  - {apiGroups: [image.openshift.io], resources: [imagestreams], verbs: [list, watch]}
  # To say why a DaemonSet cannot create its pods.
  - {apiGroups: [""], resources: [events], verbs: [list, watch]}
  # For `plan` alone.
  - {apiGroups: [""], resources: [pods], verbs: [list]}
  - {apiGroups: [apps], resources: [daemonsets], verbs: [list]}
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list]}
  - {apiGroups: [resource.k8s.io], resources: [resourceclaims], verbs: [list]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: gpufleet
  labels:
    app.kubernetes.io/name: gpufleet
    app.kubernetes.io/instance: "gpufleet"
    app.kubernetes.io/version: "0.2.0"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: gpufleet
subjects:
  - kind: ServiceAccount
    name: gpufleet
    namespace: "gpu-operator"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: gpufleet
  namespace: "gpu-operator"
  labels:
    app.kubernetes.io/name: gpufleet
    app.kubernetes.io/instance: "gpufleet"
    app.kubernetes.io/version: "0.2.0"
rules:
  - {apiGroups: [apps], resources: [daemonsets], verbs: [list, watch, create, patch, delete]}
  - {apiGroups: [apps], resources: [controllerrevisions], verbs: [list, watch]}
  # It restarts driver pods, lifts their scheduling gate, and gives a node that waits a pod of the revision that it ran.
  - {apiGroups: [""], resources: [pods], verbs: [create, patch, delete]}
  # Only an Event says why a DaemonSet cannot create its pods.
  - {apiGroups: [""], resources: [events], verbs: [list, watch]}
  # Each driver's history.
  - {apiGroups: [""], resources: [configmaps], verbs: [get]}
  # Delete is for replacing owner references, as in the ClusterRole.
  - {apiGroups: [""], resources: [serviceaccounts, configmaps], verbs: [list, watch, create, patch, delete]}
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [roles, rolebindings]
    verbs: [list, watch, create, patch, delete]
  # It asks for metadata only, to learn whether a Secret exists. RBAC cannot express that.
  - {apiGroups: [""], resources: [secrets], verbs: [list, watch]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [53822513.nvidia.com], verbs: [get, update]}
  # Held only to be granted to driver pods.
  - apiGroups: [security.openshift.io]
    resources: [securitycontextconstraints]
    resourceNames: [privileged]
    verbs: [use]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: gpufleet-reader
  namespace: "gpu-operator"
  labels:
    app.kubernetes.io/name: gpufleet
    app.kubernetes.io/instance: "gpufleet"
    app.kubernetes.io/version: "0.2.0"
rules:
  - {apiGroups: [""], resources: [pods, configmaps], verbs: [get, list, watch]}
  - {apiGroups: [apps], resources: [daemonsets, controllerrevisions], verbs: [list, watch]}
  # To say when no controller leads.
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [53822513.nvidia.com], verbs: [get, list, watch]}
  # For `plan` alone.
  - {apiGroups: [apps], resources: [deployments], verbs: [list]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: gpufleet
  namespace: "gpu-operator"
  labels:
    app.kubernetes.io/name: gpufleet
    app.kubernetes.io/instance: "gpufleet"
    app.kubernetes.io/version: "0.2.0"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: gpufleet
subjects:
  - kind: ServiceAccount
    name: gpufleet
    namespace: "gpu-operator"
---
apiVersion: v1
kind: Service
metadata:
  name: gpufleet
  namespace: "gpu-operator"
  labels:
    app.kubernetes.io/name: gpufleet
    app.kubernetes.io/instance: "gpufleet"
    app.kubernetes.io/version: "0.2.0"
spec:
  clusterIP: None
  # A replica that is not ready is the one most worth scraping.
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: gpufleet
    app.kubernetes.io/instance: "gpufleet"
  ports:
    - {name: metrics, port: 8080, targetPort: metrics}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: gpufleet
  namespace: "gpu-operator"
  labels:
    app.kubernetes.io/name: gpufleet
    app.kubernetes.io/instance: "gpufleet"
    app.kubernetes.io/version: "0.2.0"
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: gpufleet
      app.kubernetes.io/instance: "gpufleet"
  template:
    metadata:
      labels:
        app.kubernetes.io/name: gpufleet
        app.kubernetes.io/instance: "gpufleet"
        app.kubernetes.io/version: "0.2.0"
        # A drain must not evict the controller that is carrying it out.
        nvidia.com/gpu-driver-upgrade-drain.skip: "true"
    spec:
      serviceAccountName: gpufleet
      nodeSelector:
        kubernetes.io/os: linux
      priorityClassName: system-cluster-critical
      tolerations:
      - effect: NoSchedule
        key: node-role.kubernetes.io/control-plane
        operator: Exists
      - effect: NoSchedule
        key: nvidia.com/gpu
        operator: Exists
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: gpufleet
              app.kubernetes.io/instance: "gpufleet"
      # The user comes from the image, or from OpenShift.
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: gpufleet
          image: "gpufleet:0.2.0"
          imagePullPolicy: IfNotPresent
          args:
            - run
            - --leader-elect
            - --zap-log-level=info
          env:
            - name: OPERATOR_NAMESPACE
              value: "gpu-operator"
            - name: DRIVER_MANAGER_IMAGE
              value: "nvcr.io/nvidia/cloud-native/k8s-driver-manager:v0.12.0"
          ports:
            - {name: metrics, containerPort: 8080}
            - {name: health, containerPort: 8081}
          startupProbe:
            httpGet: {path: /healthz, port: health}
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: health}
            periodSeconds: 20
            timeoutSeconds: 10
          readinessProbe:
            httpGet: {path: /readyz, port: health}
            periodSeconds: 10
            timeoutSeconds: 5
          resources:
            limits:
              memory: 512Mi
            requests:
              cpu: 100m
              memory: 96Mi
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
