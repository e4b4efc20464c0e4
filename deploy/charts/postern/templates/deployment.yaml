{{- $sockets := dict "name" "sockets" "mountPath" "/run/postern" }}
{{- $servingSecret := include "postern.servingSecret" . }}
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "postern.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels: {{- include "postern.selector" . | nindent 6 }}
  minReadySeconds: 5
  strategy:
    {{- if and .Values.hostNetwork (gt (int .Values.replicas) 1) }}
    # A surge Pod would wait for a node whose ports are free.
    rollingUpdate: {maxSurge: 0, maxUnavailable: 1}
    {{- else }}
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
    {{- end }}
  template:
    metadata:
      labels: {{- merge (include "postern.labels" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      annotations:
        kubectl.kubernetes.io/default-container: gateway
        checksum/config: {{ include "postern.config" . | sha256sum | quote }}
        {{- with .Values.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      serviceAccountName: postern
      # The token is mounted by hand, so that sidecars do not get it.
      automountServiceAccountToken: false
      # The Service's variables, such as POSTERN_SERVICE_PORT, would be read as settings.
      enableServiceLinks: false
      priorityClassName: {{ .Values.priorityClassName | default "postern" | quote }}
      # After the delay, a review may take 30 seconds more.
      terminationGracePeriodSeconds: {{ add .Values.shutdownDelaySeconds 35 }}
      {{- /* A sidecar's image may name another user than the gateway's, with whom it shares sockets. */}}
      {{- $user := dict }}
      {{- if and .Values.sidecars (not (.Capabilities.APIVersions.Has "security.openshift.io/v1")) }}
      {{- $user = dict "runAsUser" 65532 "runAsGroup" 65532 "fsGroup" 65532 }}
      {{- end }}
      securityContext: {{- mergeOverwrite $user .Values.podSecurityContext | toYaml | nindent 8 }}
      {{- if .Values.hostNetwork }}
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      {{- end }}
      {{- range $key := list "imagePullSecrets" "nodeSelector" "tolerations" "affinity" }}
      {{- with get $.Values $key }}
      {{ $key }}: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- end }}
      topologySpreadConstraints:
        {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
        - topologyKey: {{ . }}
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels: {{- include "postern.selector" $ | nindent 14 }}
        {{- end }}
      # Native sidecars: they keep answering until the gateway has drained.
      initContainers:
        - name: stock
          {{- include "postern.container" . | nindent 10 }}
          restartPolicy: Always
          args: [stock, --listen, "unix:///run/postern/stock.sock"]
          env:
            - {name: GOMEMLIMIT, value: {{ quote .Values.stock.goMemLimit }}}
          resources: {{- toYaml .Values.stock.resources | nindent 12 }}
          volumeMounts:
            - {{ toJson $sockets }}
        {{- range .Values.sidecars }}
        {{- $sidecar := deepCopy . }}
        {{- $_ := set $sidecar "restartPolicy" "Always" }}
        {{- $_ := set $sidecar "securityContext" (.securityContext | default $.Values.securityContext) }}
        {{- $_ := set $sidecar "volumeMounts" (append (.volumeMounts | default list) $sockets) }}
        - {{- toYaml $sidecar | nindent 10 }}
        {{- end }}
      containers:
        - name: gateway
          {{- include "postern.container" . | nindent 10 }}
          args: [serve, --config, /etc/postern/config/config.yaml]
          env:
            - {name: GOMEMLIMIT, value: {{ quote .Values.goMemLimit }}}
            {{- with .Values.env }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - {name: webhook, containerPort: {{ .Values.port }}}
            - {name: metrics, containerPort: {{ .Values.metricsPort }}}
          startupProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 2
            failureThreshold: 60
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 3
            timeoutSeconds: 3
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
            failureThreshold: 6
          resources: {{- toYaml .Values.resources | nindent 12 }}
          volumeMounts:
            - {{ toJson $sockets }}
            - {name: config, mountPath: /etc/postern/config, readOnly: true}
            - {name: token, mountPath: /var/run/secrets/kubernetes.io/serviceaccount, readOnly: true}
            {{- if $servingSecret }}
            - {name: tls, mountPath: /etc/postern/tls, readOnly: true}
            {{- end }}
            {{- with .Values.volumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        - name: sockets
          emptyDir: {medium: Memory, sizeLimit: 1Mi}
        - name: config
          configMap: {name: postern}
        - name: token
          projected:
            sources:
              - serviceAccountToken: {path: token}
              - configMap:
                  name: kube-root-ca.crt
                  items: [{key: ca.crt, path: ca.crt}]
              - downwardAPI:
                  items: [{path: namespace, fieldRef: {apiVersion: v1, fieldPath: metadata.namespace}}]
        {{- with $servingSecret }}
        - name: tls
          secret: {secretName: {{ quote . }}}
        {{- end }}
        {{- with .Values.volumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
