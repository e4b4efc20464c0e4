apiVersion: apps/v1
kind: Deployment
metadata: {{- include "decider.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels: {{- include "decider.selector" . | nindent 6 }}
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  template:
    metadata:
      labels: {{- include "decider.selector" . | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      automountServiceAccountToken: {{ not (empty .Values.serviceAccountName) }}
      enableServiceLinks: false
      {{- $user := .Capabilities.APIVersions.Has "security.openshift.io/v1" | ternary (dict) (dict "runAsUser" 65532 "runAsGroup" 65532 "fsGroup" 65532) }}
      securityContext: {{- mergeOverwrite $user .Values.podSecurityContext | toYaml | nindent 8 }}
      {{- range $key := list "serviceAccountName" "priorityClassName" "imagePullSecrets" "nodeSelector" "tolerations" "affinity" }}
      {{- with get $.Values $key }}
      {{ $key }}: {{ toJson . }}
      {{- end }}
      {{- end }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels: {{- include "decider.selector" . | nindent 14 }}
      containers:
        - name: decider
          image: {{ required "image: name the decider's image" .Values.image | quote }}
          {{- with .Values.args }}
          args: {{ toJson . }}
          {{- end }}
          env:
            - {name: POSTERN_LISTEN, value: ":{{ .Values.port }}"}
            {{- if .Values.plaintext }}
            - {name: POSTERN_PLAINTEXT, value: "true"}
            {{- else }}
            - {name: POSTERN_TLS_DIR, value: /etc/postern/tls}
            {{- end }}
            {{- with .Values.env }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - {name: grpc, containerPort: {{ .Values.port }}}
          # The kubelet has no client certificate, so it cannot ask gRPC's health service.
          readinessProbe:
            tcpSocket: {port: grpc}
            periodSeconds: 3
          # Keep answering until the gateway has seen the endpoint go.
          lifecycle:
            preStop:
              sleep: {seconds: 5}
          resources: {{- toYaml .Values.resources | nindent 12 }}
          securityContext: {{- toYaml .Values.securityContext | nindent 12 }}
          terminationMessagePolicy: FallbackToLogsOnError
      {{- if not .Values.plaintext }}
          volumeMounts:
            - {name: tls, mountPath: /etc/postern/tls, readOnly: true}
      volumes:
        - name: tls
          secret: {secretName: {{ include "decider.secret" . }}}
      {{- end }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "decider.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "decider.selector" . | nindent 6 }}
