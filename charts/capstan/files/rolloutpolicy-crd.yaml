# The rules use only the CEL of Kubernetes 1.27, and the limits on sizes keep them within its budget.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: rolloutpolicies.capstan.cluster.x-k8s.io
  labels:
    # clusterctl move looks only at kinds with the first, and copies every object of a kind with the second.
    clusterctl.cluster.x-k8s.io: ""
    clusterctl.cluster.x-k8s.io/move: ""
  annotations:
    # Deleting the CRD deletes every policy, which releases every change that they hold.
    helm.sh/resource-policy: keep
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    kustomize.toolkit.fluxcd.io/prune: disabled
spec:
  group: capstan.cluster.x-k8s.io
  names:
    kind: RolloutPolicy
    listKind: RolloutPolicyList
    plural: rolloutpolicies
    singular: rolloutpolicy
  scope: Cluster
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - {name: State, type: string, jsonPath: .status.state}
        - {name: Clusters, type: integer, jsonPath: .status.clusters}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
        - {name: Paused, type: boolean, jsonPath: .spec.paused, priority: 1}
        - {name: Follow-Catalog, type: boolean, jsonPath: .spec.followCatalog, priority: 1}
        - {name: Message, type: string, jsonPath: .status.message}
      schema:
        openAPIV3Schema:
          description: >-
            A RolloutPolicy carries each change through a fleet of Clusters in waves, and halts it on a failure. A change
            is a Kubernetes version, a snap option, a maintenance id, an addon's chart version, or an edit of an addon
            entry that several waves share. The policy says only when a Cluster may take what its manifests ask for.
          type: object
          required: [spec]
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata: {type: object}
            spec:
              description: Which Clusters are in the fleet, and in which order they take a change.
              type: object
              required: [clusterSelector, waves]
              properties:
                clusterSelector:
                  description: >-
                    Selects the fleet by the Clusters' labels. {} selects all. A Cluster that two policies select takes
                    no change.
                  <<: &selector
                    type: object
                    x-kubernetes-map-type: atomic
                    properties:
                      matchLabels:
                        description: Labels that must all be there, with these values.
                        type: object
                        maxProperties: 64
                        additionalProperties: &value
                          type: string
                          maxLength: 63
                          pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$
                        x-kubernetes-validations:
                          - rule: >-
                              self.all(key, !key.matches('^[^/]{254}') && key.matches(
                              '^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$'))
                            message: each key must be the name of a label, such as ring or example.com/ring
                      matchExpressions:
                        description: Requirements that must all be met.
                        type: array
                        maxItems: 64
                        items:
                          type: object
                          required: [key, operator]
                          properties:
                            key:
                              description: The name of a label.
                              type: string
                              maxLength: 317
                              pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$
                            operator:
                              description: How the label is tested. NotIn also matches where the label is absent.
                              type: string
                              enum: [In, NotIn, Exists, DoesNotExist]
                            values:
                              description: The values for In and NotIn.
                              type: array
                              items: *value
                          x-kubernetes-validations:
                            - rule: (self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)
                              message: give values with In and NotIn, and none with Exists and DoesNotExist
                namespaceSelector:
                  description: Narrows the fleet by the labels of the Clusters' namespaces. The default is all namespaces.
                  <<: *selector
                waves:
                  description: >-
                    The waves, in order. A Cluster is in the first that selects it, and starts a change once each earlier
                    wave has run that change in good health for its soak. Each wave must have a Cluster, and each Cluster
                    a wave.
                  type: array
                  minItems: 1
                  maxItems: 20
                  x-kubernetes-list-type: atomic # as a map, a merge could change the order
                  x-kubernetes-validations:
                    - rule: self.all(a, self.exists_one(b, b.name == a.name))
                      message: give each wave a name of its own
                    # This also catches labels written without matchLabels, which a lenient client has had pruned.
                    - rule: >-
                        self.all(w, w.name == self[size(self) - 1].name || has(w.selector) &&
                        (has(w.selector.matchLabels) && size(w.selector.matchLabels) > 0 ||
                        has(w.selector.matchExpressions) && size(w.selector.matchExpressions) > 0))
                      message: >-
                        give each wave but the last a selector with matchLabels or matchExpressions, or it leaves no
                        Cluster for those after it
                    - rule: self.all(a, !has(a.selector) || self.exists_one(b, has(b.selector) && b.selector == a.selector))
                      message: two waves have the same selector, so the later one gets no Cluster; change one
                  items:
                    type: object
                    required: [name]
                    properties:
                      name:
                        description: The wave's name in conditions and in the status. A DNS label, such as canary.
                        type: string
                        maxLength: 63
                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                      selector:
                        description: Selects the wave's Clusters by their labels. Without it, the last wave takes the rest.
                        <<: *selector
                      soak:
                        description: >-
                          How long this wave must run a change in good health before the next wave starts, such as 30m or
                          48h. The default is not to wait.
                        type: string
                        maxLength: 32
                        x-kubernetes-validations:
                          - rule: self.matches('^([0-9]+([.][0-9]+)?(ms|s|m|h))+$') && duration(self) <= duration('8784h')
                            message: give a duration in h, m, s or ms, such as 30m or 48h, of at most 366 days
                      maxConcurrent:
                        description: >-
                          How many of the wave's Clusters may be taking one change at once. A number, or a share of the
                          wave from "1%" to "100%", which is rounded down but is at least 1. The default is no limit.
                        x-kubernetes-int-or-string: true
                        anyOf: [{type: integer}, {type: string}]
                        minimum: 1
                        maximum: 2147483647
                        pattern: ^(100|[1-9][0-9]?)%$
                maxFailures:
                  description: A change halts once more Clusters than this have failed at it. The default is 0.
                  type: integer
                  format: int32
                  minimum: 0
                  maximum: 2147483647
                followCatalog:
                  description: >-
                    Whether an edit of the addon catalog rolls out through the waves too. By default it changes no addon
                    that is installed.
                  type: boolean
                paused:
                  description: While it is true, no further Cluster starts a change. Those that have started go on.
                  type: boolean
            # It has no limits and no enums, so that it never refuses what a newer Capstan reports.
            status:
              description: How far each change has come. A Capstan that is confined to one namespace does not write it.
              type: object
              properties:
                observedGeneration:
                  description: The metadata.generation that this status is about.
                  type: integer
                  format: int64
                state:
                  description: Settled, Progressing, Paused, Halted or Invalid. It is Paused only while a change is open.
                  type: string
                message:
                  description: The state in one line. For Invalid, what is wrong and how to fix it.
                  type: string
                clusters:
                  description: How many Clusters the policy selects.
                  type: integer
                waves:
                  description: The size of each wave.
                  type: array
                  items:
                    type: object
                    properties:
                      name: {description: The wave's name., type: string}
                      clusters: {description: How many Clusters are in it., type: integer}
                changes:
                  description: The open changes, the halted ones first. At most 50 are listed.
                  type: array
                  items:
                    type: object
                    properties:
                      kind:
                        description: >-
                          Kubernetes, Snap, Maintenance, Addon (a chart version) or AddonEntry (another edit of a shared
                          entry).
                        type: string
                      name: {description: "The addon's name, if it is about one.", type: string}
                      source:
                        description: For AddonEntry, the ConfigMap as NAMESPACE/NAME, or "catalog".
                        type: string
                      to:
                        description: The version, the snap option or the maintenance id. For AddonEntry, a hash of the entry.
                        type: string
                      title: {description: The change in a few words., type: string}
                      state: {description: "Progressing, Paused or Halted.", type: string}
                      wave: {description: The earliest wave with work left., type: string}
                      reason: {description: "What keeps that wave from starting, as one word.", type: string}
                      message: {description: "What keeps that wave from starting, as a sentence.", type: string}
                      until: {description: "When that wait ends, if it is known.", type: string, format: date-time}
                      waves:
                        description: Each wave's Clusters, counted by how far they are with this change.
                        type: array
                        items:
                          type: object
                          properties:
                            name: {description: The wave's name., type: string}
                            done: {description: Clusters that have the change., type: integer}
                            inProgress: {description: Clusters that are taking it., type: integer}
                            waiting: {description: Clusters that have yet to start., type: integer}
                            failed: {description: Clusters that have failed at it., type: integer}
                      inProgress:
                        description: Up to 20 Clusters that are taking the change, as NAMESPACE/NAME.
                        type: array
                        items: {type: string}
                      failed:
                        description: Up to 20 Clusters that have failed at it, as NAMESPACE/NAME.
                        type: array
                        items: {type: string}
                conditions:
                  description: Ready is True while the state is Settled. Stalled is True while it is Halted or Invalid.
                  type: array
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [type]
                  items:
                    type: object
                    required: [type, status]
                    properties:
                      type: {description: Ready or Stalled., type: string}
                      status: {description: True or False., type: string}
                      reason: {description: The policy's state., type: string}
                      message: {description: The state in one line., type: string}
                      observedGeneration: {description: The metadata.generation that it is about., type: integer, format: int64}
                      lastTransitionTime: {description: When its status last changed., type: string, format: date-time}
