# A ClusterClass that carries Capstan's variable. To use Capstan with a class of your own, add to its
# spec.variables what `capstan schema` prints; that is all this one does.
#
# The templates are your providers' and are not in this file. These are the kinds of Cluster API's quick start.
apiVersion: cluster.x-k8s.io/v1beta2
kind: ClusterClass
metadata:
  name: capstan-example
spec:
  infrastructure:
    templateRef:
      apiVersion: infrastructure.cluster.x-k8s.io/v1beta2
      kind: DockerClusterTemplate
      name: capstan-example
  controlPlane:
    templateRef:
      apiVersion: controlplane.cluster.x-k8s.io/v1beta2
      kind: KubeadmControlPlaneTemplate
      name: capstan-example
    machineInfrastructure:
      templateRef:
        apiVersion: infrastructure.cluster.x-k8s.io/v1beta2
        kind: DockerMachineTemplate
        name: capstan-example
  workers:
    machineDeployments:
      - class: worker
        bootstrap:
          templateRef:
            apiVersion: bootstrap.cluster.x-k8s.io/v1beta2
            kind: KubeadmConfigTemplate
            name: capstan-example
        infrastructure:
          templateRef:
            apiVersion: infrastructure.cluster.x-k8s.io/v1beta2
            kind: DockerMachineTemplate
            name: capstan-example
  variables:
    - name: clusterConfig
      required: false
      schema:
        openAPIV3Schema:
          type: object
          description: What Capstan does for this cluster.
          properties:
            addons:
              type: object
              description: Helm addons, installed through the Cluster API add-on provider for Helm.
              properties:
                helmChartConfig:
                  type: object
                  required:
                  - configMapRef
                  properties:
                    configMapRef:
                      type: object
                      description: A ConfigMap in the Cluster's namespace, with one key for each addon.
                      required:
                      - name
                      properties:
                        name:
                          type: string
                          minLength: 1
                          maxLength: 253
                charts:
                  type: object
                  description: Addons by name. What is given here overrides the ConfigMap and the catalog.
                  additionalProperties:
                    type: object
                    properties:
                      chartName:
                        type: string
                        minLength: 1
                        maxLength: 253
                      chartVersion:
                        type: string
                        minLength: 1
                        maxLength: 127
                      repositoryURL:
                        type: string
                        minLength: 1
                        maxLength: 2048
                      enabled:
                        type: boolean
                        description: With false this cluster goes without the addon.
                      values:
                        type: object
                        description: Helm values, merged last.
                        x-kubernetes-preserve-unknown-fields: true
            upgrade:
              type: object
              description: Even when empty, it has the workers wait until the control plane is upgraded.
              properties:
                inPlace:
                  type: object
                  description: Even when empty, it has a new topology version installed on the machines that exist.
                  x-kubernetes-validations:
                  - rule: '!(has(self.snap) && has(self.job))'
                    message: give snap or job, not both
                  - rule: '!(has(self.kubeadm) && (has(self.snap) || has(self.job)))'
                    message: give only one of kubeadm, snap and job
                  properties:
                    snap:
                      type: object
                      description: Refresh the snap of Canonical Kubernetes. This is the default.
                      properties:
                        option:
                          type: string
                          description: By default channel={major}.{minor}-classic/stable.
                          pattern: ^(channel|revision|localPath)=.+
                    job:
                      type: object
                      description: Run a privileged Job on each node, with the host at /host.
                      required:
                      - image
                      properties:
                        image:
                          type: string
                          description: It may hold {version}, {major}, {minor} and {patch}.
                          minLength: 1
                        command:
                          type: array
                          items:
                            type: string
                        args:
                          type: array
                          items:
                            type: string
                        imagePullSecrets:
                          type: array
                          items:
                            type: object
                            required:
                            - name
                            properties:
                              name:
                                type: string
                                minLength: 1
                        env:
                          type: array
                          items:
                            type: object
                            required:
                            - name
                            properties:
                              name:
                                type: string
                                minLength: 1
                              value:
                                type: string
                    kubeadm:
                      type: object
                      description: Upgrade each node with kubeadm. It may be empty.
                      properties:
                        binariesURL:
                          type: string
                          description: Where VERSION/bin/linux/ARCH/NAME is served. By default Kubernetes' own releases.
                        binDir:
                          type: string
                          description: Where the node has kubeadm, the kubelet and kubectl. By default /usr/bin.
                        args:
                          type: array
                          items:
                            type: string
                        env:
                          type: array
                          items:
                            type: object
                            required:
                            - name
                            properties:
                              name:
                                type: string
                                minLength: 1
                              value:
                                type: string
                        imagePullSecrets:
                          type: array
                          items:
                            type: object
                            required:
                            - name
                            properties:
                              name:
                                type: string
                                minLength: 1
                    catchUp:
                      type: boolean
                      description: Upgrade a Machine that joins behind. By default true, but false after an annotation.
                    drain:
                      type: boolean
                      description: Drain each node first. By default true, but false for snap.
                    machineTimeout:
                      type: string
                      description: For a drain, an upgrade and its check, each. By default 30m.
                      pattern: ^([0-9]+([.][0-9]+)?(ms|s|m|h))+$
                    maxUnavailable:
                      type: integer
                      description: Machines upgraded at once in an annotated MachineDeployment. By default 1.
                      minimum: 1
                windows:
                  type: array
                  description: Work starts only inside one of these.
                  items:
                    type: object
                    required:
                    - start
                    - duration
                    properties:
                      days:
                        description: Such as [Sat, Sun]. By default every day.
                        type: array
                        items:
                          type: string
                      start:
                        x-kubernetes-int-or-string: true
                        description: Such as "22:00".
                      duration:
                        description: How long it is open.
                        type: string
                        pattern: ^([0-9]+([.][0-9]+)?(ms|s|m|h))+$
                      timeZone:
                        type: string
                        description: Such as Europe/Berlin. By default UTC.
                soak:
                  description: A Machine stays healthy this long before the next starts.
                  type: string
                  pattern: ^([0-9]+([.][0-9]+)?(ms|s|m|h))+$
                checks:
                  type: array
                  description: What must pass before work goes on. Each has an object, a job or an approval.
                  items:
                    type: object
                    required:
                    - name
                    - when
                    properties:
                      name:
                        type: string
                      when:
                        description: Some of beforeUpgrade, beforeMachine, afterMachine, beforeWorkers and afterUpgrade.
                        type: array
                        items:
                          type: string
                      object:
                        type: object
                        description: An object of the workload cluster, other than a Secret.
                        properties:
                          apiVersion:
                            type: string
                          kind:
                            type: string
                          namespace:
                            type: string
                          name:
                            type: string
                      expect:
                        type: object
                        description: A condition of that object which must be True, or a path and its value.
                        properties:
                          condition:
                            type: string
                          path:
                            type: string
                          value:
                            x-kubernetes-preserve-unknown-fields: true
                      job:
                        description: A Job in the workload cluster, which must complete.
                        properties:
                          onNode:
                            type: boolean
                            description: Run it privileged, with the host at /host.
                          serviceAccountName:
                            type: string
                          image:
                            type: string
                            description: It may hold {version}, {major}, {minor} and {patch}.
                            minLength: 1
                          command:
                            type: array
                            items:
                              type: string
                          args:
                            type: array
                            items:
                              type: string
                          imagePullSecrets:
                            type: array
                            items:
                              type: object
                              required:
                              - name
                              properties:
                                name:
                                  type: string
                                  minLength: 1
                          env:
                            type: array
                            items:
                              type: object
                              required:
                              - name
                              properties:
                                name:
                                  type: string
                                  minLength: 1
                                value:
                                  type: string
                        type: object
                        required:
                        - image
                      approval:
                        type: object
                        description: Wait for the annotation capstan/approve.
                      timeout:
                        description: By default 30m for a job, and none for an object.
                        type: string
                        pattern: ^([0-9]+([.][0-9]+)?(ms|s|m|h))+$
            maintenance:
              type: object
              description: A Job, a reboot or both, once on each Machine for each id.
              required:
              - id
              properties:
                id:
                  type: string
                  minLength: 1
                  maxLength: 63
                job:
                  type: object
                  description: Run a privileged Job on each node, with the host at /host.
                  required:
                  - image
                  properties:
                    image:
                      type: string
                      description: It may hold {version}, {major}, {minor} and {patch}.
                      minLength: 1
                    command:
                      type: array
                      items:
                        type: string
                    args:
                      type: array
                      items:
                        type: string
                    imagePullSecrets:
                      type: array
                      items:
                        type: object
                        required:
                        - name
                        properties:
                          name:
                            type: string
                            minLength: 1
                    env:
                      type: array
                      items:
                        type: object
                        required:
                        - name
                        properties:
                          name:
                            type: string
                            minLength: 1
                          value:
                            type: string
                reboot:
                  type: string
                  enum:
                  - Never
                  - IfRequired
                  - Always
                  description: By default Never.
                groups:
                  description: control-plane and names of MachineDeployments. By default all.
                  type: array
                  items:
                    type: string
                drain:
                  type: boolean
                  description: Drain each node first. By default true.
                machineTimeout:
                  description: For each step on a Machine. By default 30m.
                  type: string
                  pattern: ^([0-9]+([.][0-9]+)?(ms|s|m|h))+$
                maxUnavailable:
                  type: integer
                  minimum: 1
                  description: Workers of a group at once. By default 1.
