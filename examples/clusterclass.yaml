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
                    drain:
                      type: boolean
                      description: Drain each node first. By default true for job and false for snap.
                    machineTimeout:
                      type: string
                      description: For a drain, an upgrade and its check, each. By default 30m.
                      pattern: ^([0-9]+([.][0-9]+)?(ms|s|m|h))+$
                    maxUnavailable:
                      type: integer
                      description: Machines upgraded at once in an annotated MachineDeployment. By default 1.
                      minimum: 1
