apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: clusterpolicies.nvidia.com
  annotations:
    # Deleting it removes the driver and the operands from every node at once.
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
spec:
  group: nvidia.com
  scope: Cluster
  names:
    kind: ClusterPolicy
    listKind: ClusterPolicyList
    plural: clusterpolicies
    singular: clusterpolicy
  versions:
    - name: v1
      served: true
      storage: true
      subresources: {status: {}}
      additionalPrinterColumns:
        - {name: Status, type: string, jsonPath: .status.state}
        - {name: Nodes, type: integer, jsonPath: .status.nodes.total}
        - {name: Up-to-date, type: integer, jsonPath: .status.nodes.upToDate}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
        - {name: Message, type: string, jsonPath: ".status.conditions[?(@.status==\"True\")].message", priority: 1}
      schema:
        openAPIV3Schema:
          description: The cluster's GPU drivers, and the operands that give GPUs to pods. Only the oldest counts.
          type: object
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata: {type: object}
            spec:
              # Each section is listed. If the spec kept unknown fields, server-side apply would take a misspelt one at
              # any depth below it, and then drop it.
              description: The sections of operands other than drivers count only if the controller manages operands.
              type: object
              properties:
                driver:
                  description: The driver of every GPU node.
                  type: object
                  properties:
                    enabled: {description: Manage drivers. By default true., type: boolean}
                    useNvidiaDriverCRD:
                      description: Let NVIDIADrivers serve the nodes instead of this section.
                      type: boolean
                    <<: &container
                      <<: &image
                        repository: {description: Registry and path of the image., type: string}
                        image:
                          description: "Image name, or the whole reference if repository and version are empty."
                          type: string
                        version: {description: "Tag, or a sha256 digest.", type: string}
                        imagePullPolicy: {description: "Always, IfNotPresent (the default) or Never.", type: string}
                        imagePullSecrets: {description: Names of pull Secrets., type: array, items: {type: string}}
                      env: &env
                        description: Variables for the container.
                        type: array
                        items:
                          type: object
                          required: [name]
                          properties:
                            name: {type: string}
                            value: {type: string}
                            valueFrom: &retired {description: Has no effect., x-kubernetes-preserve-unknown-fields: true}
                      args: &args {description: Arguments for the container., type: array, items: {type: string}}
                      hostNetwork: {description: Use the node's network., type: boolean}
                      resources: &resources
                        description: For each container of the pod.
                        type: object
                        properties:
                          limits: &quantities
                            type: object
                            additionalProperties:
                              x-kubernetes-int-or-string: true
                              pattern: '^[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+))?$'
                          requests: *quantities
                    kernelModuleConfig: &moduleOptions
                      description: "Kernel module options, one file a key."
                      type: object
                      properties:
                        name: {description: Name of the ConfigMap., type: string}
                    usePrecompiled: {description: Use an image built for each kernel., type: boolean}
                    kernelModuleType:
                      description: Which kernel modules to install.
                      type: string
                      default: auto
                      enum: [auto, open, proprietary]
                    useOpenKernelModules: {description: Has no effect. Use kernelModuleType., type: boolean}
                    secretEnv: {description: A Secret whose keys become variables of the installers., type: string}
                    manager: &manager
                      description: The init container that unloads an old driver.
                      type: object
                      properties: {<<: *image, env: *env}
                    rdma:
                      description: GPUDirect RDMA.
                      type: object
                      properties:
                        enabled: {description: Load nvidia-peermem., type: boolean}
                        useHostMofed: {description: MOFED is installed on the host., type: boolean}
                    repoConfig:
                      description: "Package repositories, one file a key."
                      type: object
                      properties:
                        configMapName: {description: Name of the ConfigMap., type: string}
                        destinationDir: *retired
                    certConfig:
                      description: "CA certificates, one file a key."
                      type: object
                      properties:
                        name: {description: Name of the ConfigMap., type: string}
                    licensingConfig:
                      description: "vGPU licensing (gridd.conf)."
                      type: object
                      properties:
                        secretName: {description: Name of the Secret., type: string}
                        configMapName: {description: "Name of a ConfigMap, if there is no Secret.", type: string}
                        nlsEnabled: {description: Also mount client_configuration_token.tok., type: boolean}
                    startupProbe:
                      description: Timing of the check that the driver is installed.
                      type: object
                      properties: &probe
                        initialDelaySeconds: {type: integer, format: int32}
                        timeoutSeconds: {type: integer, minimum: 1, format: int32}
                        periodSeconds: {type: integer, minimum: 1, format: int32}
                        successThreshold: {type: integer, minimum: 1, format: int32}
                        failureThreshold: {type: integer, minimum: 1, format: int32}
                    livenessProbe:
                      description: "If set, a failing nvidia-smi restarts the driver container."
                      type: object
                      properties: *probe
                    readinessProbe:
                      description: "If set, a failing nvidia-smi makes the driver pod unready."
                      type: object
                      properties: *probe
                    upgradePolicy:
                      description: How nodes get a changed driver.
                      type: object
                      properties:
                        autoUpgrade: {description: Replace outdated driver pods., type: boolean, default: false}
                        maxParallelUpgrades:
                          description: "Nodes in flight at once; 0 is no limit."
                          type: integer
                          default: 1
                          minimum: 0
                        maxUnavailable:
                          description: "Nodes that may be cordoned, NotReady or in flight, as a number or a percentage."
                          default: "25%"
                          x-kubernetes-int-or-string: true
                          x-kubernetes-validations:
                            - rule: "type(self) == int ? self >= 0 : self.matches('^[0-9]+%$')"
                              message: "must be a number of nodes like 3 or a percentage like 25%"
                        waitForCompletion:
                          description: Jobs that may finish before a node is cleared.
                          type: object
                          properties:
                            podSelector: {description: Label selector of the pods to wait for., type: string}
                            timeoutSeconds: {description: "0 is no limit.", type: integer, default: 0, minimum: 0}
                        podDeletion:
                          description: Eviction of the pods that use a GPU.
                          type: object
                          properties:
                            force:
                              description: Also evict pods that have no controller.
                              type: boolean
                              default: false
                            deleteEmptyDir:
                              description: Also evict pods with emptyDir volumes.
                              type: boolean
                              default: false
                            timeoutSeconds: {description: "0 is no limit.", type: integer, default: 300, minimum: 0}
                        drain:
                          description: Eviction of all pods.
                          type: object
                          properties:
                            enable:
                              description: Drain the node if evicting its GPU pods is not enough.
                              type: boolean
                              default: false
                            podSelector: {description: Label selector of the pods to drain., type: string}
                            force:
                              description: Also evict pods that have no controller.
                              type: boolean
                              default: false
                            deleteEmptyDir:
                              description: Also evict pods with emptyDir volumes.
                              type: boolean
                              default: false
                            timeoutSeconds: {description: "0 is no limit.", type: integer, default: 300, minimum: 0}
                    virtualTopology:
                      description: "vGPU topology (nvidia-topologyd.conf)."
                      type: object
                      properties:
                        config: {description: Name of the ConfigMap., type: string}
                    # Older releases of the GPU Operator had these, as they had valueFrom and destinationDir.
                    affinity: *retired
                    nodeSelector: *retired
                    podSecurityContext: *retired
                    priorityClassName: *retired
                    securityContext: *retired
                    tolerations: *retired
                    rollingUpdate: *retired
                    use_ocp_driver_toolkit: *retired
                daemonsets:
                  description: Settings of the pods of every operand, and of this policy's driver.
                  type: object
                  # On each section that the chart may leave empty. Server-side apply leaves a null where it has removed
                  # the last field, and only a default replaces that.
                  default: {}
                  properties:
                    labels:
                      description: For the DaemonSets and their pods.
                      type: object
                      additionalProperties: {type: string}
                    annotations:
                      description: For the DaemonSets and their pods.
                      type: object
                      additionalProperties: {type: string}
                    priorityClassName: {description: By default system-node-critical., type: string}
                    tolerations:
                      description: As in a pod.
                      type: array
                      items:
                        type: object
                        properties:
                          key: {type: string}
                          operator: {type: string}
                          value: {type: string}
                          effect: {type: string}
                          tolerationSeconds: {type: integer, format: int64}
                    podSecurityContext:
                      description: As in a pod.
                      type: object
                      properties:
                        runAsUser: {type: integer, format: int64}
                        runAsGroup: {type: integer, format: int64}
                        runAsNonRoot: {type: boolean}
                        fsGroup: {type: integer, format: int64}
                        fsGroupChangePolicy: {type: string}
                        supplementalGroups: {type: array, items: {type: integer, format: int64}}
                        supplementalGroupsPolicy: {type: string}
                        seLinuxOptions:
                          type: object
                          properties:
                            user: {type: string}
                            role: {type: string}
                            type: {type: string}
                            level: {type: string}
                        seLinuxChangePolicy: {type: string}
                        seccompProfile:
                          type: object
                          required: [type]
                          properties:
                            type: {type: string}
                            localhostProfile: {type: string}
                        appArmorProfile:
                          type: object
                          required: [type]
                          properties:
                            type: {type: string}
                            localhostProfile: {type: string}
                        sysctls:
                          type: array
                          items:
                            type: object
                            required: [name, value]
                            properties:
                              name: {type: string}
                              value: {type: string}
                        windowsOptions:
                          type: object
                          properties:
                            gmsaCredentialSpec: {type: string}
                            gmsaCredentialSpecName: {type: string}
                            hostProcess: {type: boolean}
                            runAsUserName: {type: string}
                    updateStrategy:
                      description: Whether an operand's pods are replaced after an edit. Driver DaemonSets are always OnDelete.
                      type: string
                      default: RollingUpdate
                      enum: [RollingUpdate, OnDelete]
                    rollingUpdate:
                      description: The pace of RollingUpdate.
                      type: object
                      properties:
                        maxUnavailable: {description: "A number of nodes or a percentage, by default 1.", type: string}
                gds:
                  description: The GPUDirect Storage sidecar.
                  type: object
                  properties:
                    <<: *image
                    enabled: {description: Build and load the GPUDirect Storage module., type: boolean}
                    env: *env
                    args: *args
                gdrcopy:
                  description: The GDRCopy sidecar.
                  type: object
                  properties:
                    <<: *image
                    enabled: {description: Build and load the GDRCopy module., type: boolean}
                    env:
                      description: Variables for the container.
                      type: array
                      items: {type: object, required: [name], properties: {name: {type: string}, value: {type: string}}}
                    args: *args
                hostPaths:
                  description: Paths on the nodes.
                  type: object
                  properties:
                    rootFS: {description: "The host's root file system, for all drivers and operands.", type: string}
                    driverInstallDir: {description: Where operands find the driver's files., type: string}
                    kubeletRootDir:
                      description: Where the DCGM exporter finds the kubelet's list of pods.
                      type: string
                      default: /var/lib/kubelet
                sandboxWorkloads:
                  description: GPUs for virtual machines.
                  type: object
                  properties:
                    enabled: {description: Heed the node label nvidia.com/gpu.workload.config., type: boolean}
                    defaultWorkload:
                      description: For nodes without that label.
                      type: string
                      default: container
                      enum: [container, vm-passthrough, vm-vgpu]
                    mode:
                      description: What runs the virtual machines.
                      type: string
                      default: kubevirt
                      enum: [kubevirt, kata]
                vgpuManager:
                  description: The host driver of vm-vgpu nodes.
                  type: object
                  properties:
                    <<: *container
                    enabled: {description: Needs sandboxWorkloads.enabled too., type: boolean}
                    kernelModuleConfig: *moduleOptions
                    driverManager: *manager
                operator:
                  description: Settings that all operands share.
                  type: object
                  properties:
                    use_ocp_driver_toolkit:
                      description: Build with OpenShift's Driver Toolkit. By default true.
                      type: boolean
                    runtimeClass: {description: The RuntimeClass of NVIDIA's runtime., type: string, default: nvidia}
                    metrics:
                      description: How Prometheus scrapes the controller. Only the Helm value of this name has an effect.
                      type: object
                      properties:
                        serviceMonitor: &monitor
                          type: object
                          properties:
                            enabled: {description: Needs the Prometheus Operator's CRDs., type: boolean}
                            interval:
                              description: Time between scrapes.
                              <<: &duration
                                type: string
                                pattern: '^(0|([0-9]+y)?([0-9]+w)?([0-9]+d)?([0-9]+h)?([0-9]+m)?([0-9]+s)?([0-9]+ms)?)$'
                            scrapeTimeout: {description: At most the interval., <<: *duration}
                            honorLabels: {description: A metric's own labels win over the target's., type: boolean}
                            additionalLabels:
                              description: "For the ServiceMonitor, so that a Prometheus selects it."
                              type: object
                              additionalProperties: {type: string}
                            relabelings:
                              description: As in a ServiceMonitor.
                              type: array
                              items:
                                type: object
                                properties:
                                  action:
                                    type: string
                                    default: replace
                                    enum: [replace, Replace, keep, Keep, drop, Drop, hashmod, HashMod, labelmap, LabelMap,
                                           labeldrop, LabelDrop, labelkeep, LabelKeep, lowercase, Lowercase, uppercase,
                                           Uppercase, keepequal, KeepEqual, dropequal, DropEqual]
                                  sourceLabels: {type: array, items: {type: string}}
                                  separator: {type: string}
                                  regex: {type: string}
                                  modulus: {type: integer, format: int64, minimum: 0}
                                  targetLabel: {type: string}
                                  replacement: {type: string}
                    annotations: *retired
                    defaultGPUMode: *retired
                    defaultRuntime: *retired
                    initContainer: *retired
                    labels: *retired
                    validator: *retired
                psa:
                  description: Pod Security Admission.
                  type: object
                  properties:
                    enabled: {description: Label the controller's namespace to admit privileged pods., type: boolean}
                toolkit:
                  description: Sets up each node's container runtime to give GPUs to containers.
                  type: object
                  default: {}
                  properties:
                    <<: &operand
                      <<: *container
                      # Older releases of the GPU Operator had these.
                      affinity: *retired
                      nodeSelector: *retired
                      podSecurityContext: *retired
                      priorityClassName: *retired
                      securityContext: *retired
                      tolerations: *retired
                    enabled: &onByDefault {description: By default true., type: boolean}
                    installDir: {description: Where on the host it is installed., type: string, default: /usr/local/nvidia}
                cdi:
                  description: The Container Device Interface.
                  type: object
                  properties:
                    enabled: {description: Give GPUs to containers through CDI., type: boolean, default: true}
                    nriPluginEnabled:
                      description: Use an NRI plugin and leave the runtime's settings alone. Needs CDI and the toolkit.
                      type: boolean
                      default: false
                    default: {description: Has no effect., type: boolean, default: false}
                validator:
                  description: "Checks each node's driver, toolkit and device plugin. Other operands wait for it."
                  type: object
                  properties:
                    <<: *operand
                    driver: &check
                      description: The init container that checks this component.
                      type: object
                      properties: {env: *env}
                    toolkit: *check
                    cuda: *check
                    plugin: *check
                    vfioPCI: *check
                    vgpuManager: *check
                    vgpuDevices: *check
                devicePlugin:
                  description: Offers the GPUs to the kubelet. The MPS daemon shares these settings.
                  type: object
                  default: {}
                  properties:
                    <<: *operand
                    enabled: *onByDefault
                    config:
                      description: "Named configurations, such as for time-slicing or MPS."
                      type: object
                      properties:
                        name: {description: Name of the ConfigMap., type: string}
                        default:
                          description: The key for nodes without the label nvidia.com/device-plugin.config.
                          type: string
                    mps:
                      description: The Multi-Process Service.
                      type: object
                      properties:
                        root: {description: Its folder on the host., type: string, default: /run/nvidia/mps}
                gfd:
                  description: "GPU Feature Discovery, which labels nodes with what their GPUs are and can do."
                  type: object
                  default: {}
                  properties:
                    <<: *operand
                    enabled: *onByDefault
                    discoveryIntervalSeconds: *retired
                    migStrategy: *retired
                dcgm:
                  description: A DCGM host engine of its own. Without it the exporter runs one inside.
                  type: object
                  default: {}
                  properties:
                    <<: *operand
                    enabled: *onByDefault
                    hostPort: {description: Has no effect., type: integer, format: int32}
                dcgmExporter:
                  description: Serves the GPUs' metrics to Prometheus.
                  type: object
                  default: {}
                  properties:
                    <<: *operand
                    enabled: *onByDefault
                    annotations: {description: For its DaemonSet and pods., type: object, additionalProperties: {type: string}}
                    config:
                      description: "The counters to export, under the key dcgm-metrics.csv."
                      type: object
                      properties:
                        name: {description: Name of the ConfigMap., type: string}
                    enablePodLabels: {description: Add each pod's labels to its metrics., type: boolean}
                    enablePodUID: {description: Add each pod's UID to its metrics., type: boolean}
                    podLabelAllowlistRegex:
                      description: Add only the pod labels whose names match one of these.
                      type: array
                      items: {type: string}
                    hostPID: {description: See the node's processes., type: boolean}
                    hpcJobMapping:
                      description: Label metrics with the jobs of a scheduler such as Slurm.
                      type: object
                      properties:
                        enabled: {type: boolean}
                        directory: {description: Where on the host the scheduler lists each GPU's jobs., type: string}
                    service:
                      description: As in a Service.
                      type: object
                      properties:
                        type: {type: string}
                        internalTrafficPolicy: {type: string}
                    serviceMonitor: *monitor
                mig:
                  description: Multi-Instance GPU.
                  type: object
                  properties:
                    strategy:
                      description: "Offer partitions not at all, as nvidia.com/gpu, or as one resource for each size."
                      type: string
                      enum: [none, single, mixed]
                migManager:
                  description: Partitions a node's GPUs as its label nvidia.com/mig.config says.
                  type: object
                  properties:
                    <<: *operand
                    enabled: *onByDefault
                    config:
                      description: "Your own layouts, under the key config.yaml."
                      type: object
                      properties:
                        name: {description: Name of the ConfigMap., type: string}
                        default:
                          description: For nodes without the label. Empty leaves their partitions alone.
                          type: string
                          default: all-disabled
                          enum: [all-disabled, ""]
                    gpuClientsConfig:
                      description: The host's services to stop while partitions change.
                      type: object
                      properties:
                        name: {description: Name of the ConfigMap., type: string}
                nodeStatusExporter:
                  description: Serves the validator's results as metrics.
                  type: object
                  default: {}
                  properties:
                    <<: *operand
                    enabled: {description: By default false., type: boolean}
                vfioManager:
                  description: Binds the GPUs of vm-passthrough nodes to VFIO.
                  type: object
                  properties:
                    <<: *operand
                    enabled: &inSandbox {description: By default false. Needs sandboxWorkloads.enabled too., type: boolean}
                    driverManager: *manager
                vgpuDeviceManager:
                  description: Creates a node's vGPUs as its label nvidia.com/vgpu.config says.
                  type: object
                  properties:
                    <<: *operand
                    enabled: *inSandbox
                    config:
                      description: Your own layouts.
                      type: object
                      properties:
                        name: {description: Name of the ConfigMap., type: string}
                        default: {description: For nodes without the label., type: string, default: default}
                sandboxDevicePlugin:
                  description: Offers GPUs and vGPUs to KubeVirt.
                  type: object
                  properties: {<<: *operand, enabled: *inSandbox}
                kataSandboxDevicePlugin:
                  description: Offers GPUs to Kata Containers.
                  type: object
                  properties: {<<: *operand, enabled: *inSandbox}
                ccManager:
                  description: "Sets the GPUs' confidential computing mode, for Kata Containers."
                  type: object
                  properties:
                    <<: *operand
                    enabled: *inSandbox
                    defaultMode:
                      description: For nodes that ask for no mode by a label.
                      type: string
                      enum: ["on", "off", devtools]
                kataManager: &retiredSection {description: Has no effect., type: object, x-kubernetes-preserve-unknown-fields: true}
                psp: *retiredSection
            status:
              type: object
              properties:
                state: {type: string, enum: [ignored, ready, notReady]}
                namespace: {description: Where the DaemonSets are., type: string}
                observedGeneration:
                  description: The generation that this status describes.
                  type: integer
                  format: int64
                nodes:
                  description: The nodes that this driver serves.
                  type: object
                  properties:
                    total: {type: integer}
                    upToDate:
                      description: Those that run the current driver and have finished their upgrade.
                      type: integer
                    byState:
                      description: Counts by upgrade state.
                      type: object
                      additionalProperties: {type: integer}
                conditions:
                  description: "Ready, Error and OperandsManaged."
                  type: array
                  items:
                    type: object
                    required: [type, status, reason, message, lastTransitionTime]
                    properties:
                      type: {type: string, maxLength: 316}
                      status: {type: string, enum: ["True", "False", Unknown]}
                      reason: {type: string, maxLength: 1024}
                      message: {type: string, maxLength: 32768}
                      lastTransitionTime: {type: string, format: date-time}
                      observedGeneration: {type: integer, minimum: 0, format: int64}
