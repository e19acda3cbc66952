{{- $repository := required "image.repository is required: build the Dockerfile, push the image, and name it here" .Values.image.repository -}}
{{- $image := printf "%s:%s" $repository (.Values.image.tag | default .Chart.AppVersion) -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "capstan.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "capstan.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.replicas }}
  strategy:
    rollingUpdate:
      maxUnavailable: 0
      maxSurge: 1
  selector:
    matchLabels: {{- include "capstan.selectorLabels" . | nindent 6 }}
  template:
    metadata:
      labels: {{- merge (include "capstan.labels" . | fromYaml) (.Values.podLabels | default dict) | toYaml | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ include "capstan.name" . }}
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: manager {{- /* the name that clusterctl looks for */}}
          image: {{ quote $image }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - serve
            - --leader-elect
            - --webhook-cert-dir=/etc/capstan/tls
            - --helm-addons-configmap={{ .Values.catalog.name }}
            - {{ print "--node-image=" $image | quote }}
            - --logging-format={{ .Values.logging.format }}
            - --v={{ .Values.logging.verbosity }}
            {{- if .Values.tls.clientCASecret }}
            - --client-ca-file=/etc/capstan/client-ca/ca.crt
            {{- end }}
            {{- with .Values.watchNamespace }}
            - --namespace={{ . }}
            {{- end }}
            {{- with .Values.clusterAPIVersion }}
            - --cluster-api-version={{ . }}
            {{- end }}
            {{- with .Values.secretCheckInterval }}
            - --secret-check-interval={{ . }}
            {{- end }}
            {{- if not (kindIs "invalid" .Values.kubeAPIQPS) }}
            - --kube-api-qps={{ int .Values.kubeAPIQPS }}
            {{- end }}
            {{- if .Values.clusterMetrics }}
            - --cluster-metrics
            {{- end }}
            {{- if .Values.inPlaceHooks }}
            - --in-place-hooks
            {{- end }}
          {{- $defaults := .Files.Get "files/environment.yaml" | fromYaml }}
          {{- range .Values.env }}
          {{- $_ := unset $defaults .name }}
          {{- end }}
          env:
            {{- range $name, $value := $defaults }}
            - name: {{ $name }}
              value: {{ quote $value }}
            {{- end }}
            {{- with .Values.env }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - name: hooks
              containerPort: 9443
            - name: health
              containerPort: 9440
            - name: metrics
              containerPort: 8080
          readinessProbe:
            httpGet:
              path: /readyz
              port: health
            periodSeconds: 5
            timeoutSeconds: 3
          livenessProbe:
            httpGet:
              path: /healthz
              port: health
            timeoutSeconds: 5
          {{- /* SIGTERM closes the port at once, so the pod must have left the Service by then. The image has no
                 shell, and Kubernetes can sleep by itself from 1.30. */}}
          {{- if semverCompare ">=1.30.0-0" .Capabilities.KubeVersion.Version }}
          lifecycle:
            preStop:
              sleep:
                seconds: 5
          {{- end }}
          resources: {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - name: tls
              mountPath: /etc/capstan/tls
              readOnly: true
            {{- if .Values.tls.clientCASecret }}
            - name: client-ca
              mountPath: /etc/capstan/client-ca
              readOnly: true
            {{- end }}
      volumes:
        - name: tls
          secret:
            secretName: {{ include "capstan.tlsSecret" . | quote }}
        {{- with .Values.tls.clientCASecret }}
        - name: client-ca
          secret:
            secretName: {{ quote . }}
            items:
              - key: ca.crt
                path: ca.crt
        {{- end }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway {{- /* a bootstrap cluster has one node */}}
          labelSelector:
            matchLabels: {{- include "capstan.selectorLabels" . | nindent 14 }}
          matchLabelKeys: [pod-template-hash]
      {{- with .Values.image.pullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ quote . }}
        {{- end }}
      {{- end }}
      {{- with .Values.priorityClassName }}
      priorityClassName: {{ quote . }}
      {{- end }}
      {{- with .Values.nodeSelector }}
      nodeSelector: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- with .Values.affinity }}
      affinity: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- with .Values.tolerations }}
      tolerations: {{- toYaml . | nindent 8 }}
      {{- end }}
