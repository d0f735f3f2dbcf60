apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: rolloutpolicies.gpufleet.io
spec:
  group: gpufleet.io
  scope: Cluster
  names:
    kind: RolloutPolicy
    listKind: RolloutPolicyList
    plural: rolloutpolicies
    singular: rolloutpolicy
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - {name: Phase, type: string, jsonPath: .status.phase}
        - {name: Stage, type: string, jsonPath: .status.stage}
        - {name: Settled, type: integer, jsonPath: .status.nodes.settled}
        - {name: Nodes, type: integer, jsonPath: .status.nodes.total}
        - {name: Failed, type: integer, jsonPath: .status.nodes.failed}
        - {name: Blocked, type: string, jsonPath: ".status.blockedBy[0].reason"}
        - {name: Finish, type: string, jsonPath: .status.estimatedFinish, priority: 1}
        - {name: Message, type: string, jsonPath: ".status.blockedBy[0].message", priority: 1}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: >-
            Decides which nodes get a new GPU driver, and when. It only narrows what a driver's upgradePolicy allows.
            A node starts when every policy that covers its driver agrees.
          type: object
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata: {type: object}
            spec:
              type: object
              # Server-side apply leaves a null where it has removed the last field, and only a default replaces that.
              default: {}
              properties:
                drivers:
                  description: Names of NVIDIADrivers, or ClusterPolicy for that object's own driver. Empty covers all.
                  type: array
                  maxItems: 1000
                  items: {type: string, minLength: 1, maxLength: 253}
                operands:
                  description: >-
                    Operands whose pods restart only on a node that holds a slot, as a driver's do: toolkit, mps and
                    vfio-manager. It has an effect only while gpufleet manages the operands.
                  type: array
                  maxItems: 8
                  items:
                    type: string
                    enum: [toolkit, mps, vfio-manager, container-toolkit, mps-control-daemon, vfioManager]
                paused:
                  description: No node starts, and none that only waits for jobs goes on. The others in flight finish.
                  type: boolean
                maxUnavailable:
                  description: >-
                    The most nodes that may be cordoned, NotReady or in flight, over all covered drivers together.
                    A number, or a percentage, which rounds up.
                  x-kubernetes-int-or-string: true
                  minimum: 0
                  maximum: 1000000
                  pattern: ^(100|[0-9]{1,2})%$
                stages:
                  description: Steps that each rollout of each driver takes. After the last, all other nodes go.
                  type: array
                  maxItems: 32
                  items:
                    type: object
                    properties:
                      nodes:
                        description: >-
                          How many nodes are upgraded when the stage ends, those of earlier stages included.
                          A number, or a percentage of the driver's nodes.
                        x-kubernetes-int-or-string: true
                        minimum: 0
                        maximum: 1000000
                        pattern: ^(100|[0-9]{1,2})%$
                      domains:
                        description: >-
                          In place of nodes, how many whole domains of topology.key are upgraded when the stage ends.
                        type: integer
                        minimum: 1
                      selector:
                        description: >-
                          A label selector. Only nodes that match go in this stage; with neither nodes nor domains,
                          all of them.
                        type: string
                        maxLength: 4096
                      soak:
                        description: How long no node starts after the stage has ended, such as 90s or 2h.
                        type: string
                        maxLength: 32
                        pattern: ^(0|([0-9]+(\.[0-9]+)?(ms|s|m|h))+)$
                      approval:
                        description: Manual holds the rollout after this stage until `gpufleet approve`.
                        type: string
                        enum: [Automatic, Manual]
                    x-kubernetes-validations:
                      - {rule: "!has(self.nodes) || !has(self.domains)", message: domains stands in place of nodes}
                failure:
                  description: When a node has failed, and what follows.
                  type: object
                  properties:
                    maxFailedNodes:
                      description: >-
                        The action is taken when this many of a driver's nodes have failed on its current revision.
                        The default is 1 if an action is set, and no limit otherwise.
                      type: integer
                      minimum: 1
                    action:
                      description: >-
                        Halt, the default, starts no more nodes. Rollback also returns to the proven revision.
                        Both last until the driver's spec changes.
                      type: string
                      enum: [Halt, Rollback]
                    restartTimeout:
                      description: How long a new driver pod may take to become ready. The default is 30m.
                      type: string
                      maxLength: 32
                      pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$
                      x-kubernetes-validations: &not-zero
                        - {rule: "self.matches('[1-9]')", message: must be longer than zero}
                    validationTimeout:
                      description: How long validation may take. The default is 10m.
                      type: string
                      maxLength: 32
                      pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$
                      x-kubernetes-validations: *not-zero
                validation:
                  description: A check of your own on each upgraded node.
                  type: object
                  properties:
                    podSelector:
                      description: >-
                        A label selector. A pod that matches must become ready on the new driver before the node's
                        uncordon, and stay so. An older one is evicted, for its controller to replace.
                      type: string
                      maxLength: 4096
                health:
                  description: >-
                    Signals that make an upgraded node count as failed for as long as the rollout lasts, unless it had
                    them before its upgrade.
                  type: object
                  properties:
                    nodeConditions:
                      description: Types of node conditions that are True on a faulty node.
                      type: array
                      maxItems: 32
                      items: {type: string, minLength: 1, maxLength: 317}
                    taints:
                      description: Keys of taints, with any value and effect.
                      type: array
                      maxItems: 32
                      items: {type: string, minLength: 1, maxLength: 317}
                    prometheus:
                      description: A query for the Prometheus at the controller's --prometheus-url.
                      type: object
                      required: [query]
                      properties:
                        query:
                          description: An instant query that gives a sample for each faulty node, whatever its value.
                          type: string
                          minLength: 1
                          maxLength: 4096
                        nodeLabel:
                          description: The label of those samples that holds the node's name. The default is node.
                          type: string
                          minLength: 1
                          maxLength: 317
                restartInPlace:
                  description: Never clears a node's GPU workloads even for a change that keeps the driver's digest.
                  type: string
                  enum: [Allow, Never]
                prePull:
                  description: >-
                    A node starts only once an unprivileged pod has pulled the new driver's images there. An image that
                    cannot be pulled then disturbs no node.
                  type: boolean
                deadline:
                  description: >-
                    How long after its start a rollout has to be finished, such as 72h. As late as its pace allows, the
                    jobs that are still in the way go together, protected and oversized ones too.
                  type: string
                  maxLength: 32
                  pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$
                  x-kubernetes-validations: *not-zero
                windows:
                  description: Nodes start only while one of these is open. Empty means at any time.
                  type: array
                  maxItems: 32
                  items:
                    type: object
                    properties:
                      days:
                        description: The days on which it opens. Empty means every day.
                        type: array
                        maxItems: 7
                        items: {type: string, enum: [Mon, Tue, Wed, Thu, Fri, Sat, Sun]}
                      start:
                        description: When it opens, as HH:MM. The default is 00:00.
                        type: string
                        pattern: ^([01][0-9]|2[0-3]):[0-5][0-9]$
                      end:
                        description: When it closes; on the next day unless that is after start. The default is 24:00.
                        type: string
                        pattern: ^(([01][0-9]|2[0-3]):[0-5][0-9]|24:00)$
                      timeZone:
                        description: An IANA name, such as Europe/Berlin. The default is UTC.
                        type: string
                        maxLength: 64
                topology:
                  description: Upgrades the nodes of a rack, clique or other domain together.
                  type: object
                  properties:
                    key:
                      description: The node label that names a domain. Nodes without it form one domain.
                      type: string
                      minLength: 1
                      maxLength: 317
                    maxDomains:
                      description: The most domains with nodes in flight, over all covered drivers. The default is 1.
                      type: integer
                      minimum: 1
                  x-kubernetes-validations:
                    - {rule: "has(self.key) || !has(self.maxDomains)", message: maxDomains needs a key}
                workloads:
                  description: How running pods affect a rollout. Using it makes the controller watch all pods.
                  type: object
                  properties:
                    order:
                      description: IdleFirst admits nodes with no GPU workload before the others. The default is Name.
                      type: string
                      enum: [Name, IdleFirst]
                    protectSelector:
                      description: A label selector. A node waits, in service, while a pod that matches runs on it.
                      type: string
                      maxLength: 4096
                    gpuSelector:
                      description: A label selector for pods that use a GPU without requesting one.
                      type: string
                      maxLength: 4096
                    strategy:
                      description: >-
                        WhenIdle takes each node as it falls free, and interrupts no job. Together takes idle nodes first,
                        and then all the nodes of a job at once. Unset, nodes go one by one, whatever runs there.
                      type: string
                      enum: [WhenIdle, Together]
                    groupBy:
                      description: >-
                        Pod labels whose value names a job. They come before those of JobSet, LeaderWorkerSet, Kubeflow,
                        Ray, Volcano, Kueue and coscheduling, which are always known.
                      type: array
                      maxItems: 16
                      items: {type: string, minLength: 1, maxLength: 317}
                    notice:
                      description: >-
                        How long before their eviction a job's pods get the annotation gpufleet.io/evict-after. The
                        controller needs the right to patch pods for that.
                      type: string
                      maxLength: 32
                      pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$
                      x-kubernetes-validations: *not-zero
            status:
              type: object
              properties:
                observedGeneration: {type: integer, format: int64}
                phase:
                  description: Invalid, Halted, RollingBack, RolledBack, Progressing, Waiting or Idle.
                  type: string
                stage:
                  description: The stage of the driver that is least far, such as 1/3.
                  type: string
                nodes: &counts
                  description: Counts of the nodes that should run a driver.
                  type: object
                  properties:
                    total: {type: integer}
                    settled: {type: integer}
                    waiting: {type: integer}
                    inFlight: {type: integer}
                    failed: {type: integer}
                states:
                  description: Nodes by upgrade state.
                  type: object
                  additionalProperties: {type: integer}
                estimatedFinish: {type: string, format: date-time}
                paused: {type: boolean}
                conditions:
                  description: Reconciling while a rollout is under way or waits as planned. Stalled if it needs a person.
                  type: array
                  items:
                    type: object
                    properties:
                      type: {type: string}
                      status: {type: string}
                      reason: {type: string}
                      message: {type: string}
                      observedGeneration: {type: integer, format: int64}
                      lastTransitionTime: {type: string, format: date-time}
                blockedBy:
                  description: Why nodes wait, for each driver.
                  type: array
                  items:
                    type: object
                    properties:
                      driver: {type: string}
                      reason: {type: string}
                      message: {type: string}
                      nodes: {type: integer}
                drivers:
                  description: Each covered driver's rollout. A new leader goes on from here.
                  type: array
                  items:
                    type: object
                    properties:
                      name: {type: string}
                      uid: {type: string}
                      version: {type: string}
                      revision: {type: string, description: A fingerprint of the fields that reach the driver's pods.}
                      phase: {type: string}
                      round: {type: integer, description: Counts the driver's rollouts.}
                      stage: {type: integer, description: Counted from 1. It is 0 between rollouts.}
                      stages: {type: integer, description: The policy's stages and one for all other nodes.}
                      upgradedNodes: {type: integer, description: Nodes that this rollout has upgraded.}
                      rolloutNodes: {type: integer, description: Those and the nodes that still need the upgrade.}
                      nodes: *counts
                      stageEndedAt: {type: string, format: date-time}
                      soakUntil: {type: string, format: date-time}
                      approval:
                        description: The value of the annotation approved.gpufleet.io/NAME that approves the stage.
                        type: string
                      progressedAt: {type: string, format: date-time}
                      secondsPerNode: {type: integer}
                      estimatedFinish: {type: string, format: date-time}
                      haltedAtFailures: {type: integer, description: The maxFailedNodes that was reached.}
                      rollback: {type: boolean, description: Whether this policy asked for a rollback.}
                      operandsRevision:
                        type: string
                        description: Identifies the templates of the rolled operands, if this policy names any.
                      haltedByOperands: {type: boolean, description: Whether failures of operands caused the halt.}
                      haltedByNodes: {type: boolean, description: Whether nodes that were at fault themselves did.}
                      sequence: {type: integer, description: Counts the driver's specs.}
                      proof:
                        type: string
                        description: >-
                          None until the revision has Passed every stage. Then Finished when no node is left, or
                          Returned when all have followed a rollback.
                      nodesAtStart: {type: integer, description: What the percentage of a stage is taken of.}
                      upgradesAfterMs:
                        type: integer
                        format: int64
                        description: Only upgrades that finished after this Unix time belong to the present rollout.
                      startedAt: {type: string, format: date-time, description: A deadline counts from then.}
                      forcedFor:
                        type: string
                        format: date-time
                        description: The deadline for which jobs that are in the way have begun to go.
                      deadline:
                        type: object
                        properties:
                          due: {type: string, format: date-time}
                          jobsGoAt:
                            type: string
                            format: date-time
                            description: When jobs in the way get their notice, or go. It is unset once that has begun.
                          atRisk: {type: boolean}
                          risk: {type: string, description: Why it may be missed.}
                      interruptedJobs: {type: integer, description: On the nodes that have finished.}
                      unmarkedNodes: {type: integer, description: Nodes that release 0.1.0 upgraded in this rollout.}
