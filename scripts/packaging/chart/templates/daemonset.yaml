{{- $readOnly := dict "pods" "/var/log/pods" "docker" .Values.dockerDirectory }}
{{- if .Values.journal.enabled }}
{{- $readOnly = merge $readOnly (dict "journal" "/var/log/journal" "volatile-journal" "/run/log/journal") }}
{{- end }}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ .Release.Name }}
  namespace: {{ .Release.Namespace }}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: lograil, app.kubernetes.io/instance: {{ .Release.Name | quote }}}
  template:
    metadata:
      labels: {app.kubernetes.io/name: lograil, app.kubernetes.io/instance: {{ .Release.Name | quote }}}
      annotations:
        checksum/config: {{ include (print .Template.BasePath "/config.yaml") . | sha256sum }}
    spec:
      serviceAccountName: {{ .Release.Name }}
      imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      priorityClassName: {{ .Values.priorityClassName | quote }}
      containers:
        - name: lograil
          image: {{ .Values.image | quote }}
          args: [--config, /etc/lograil/lograil.yaml]
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef: {fieldPath: spec.nodeName}
            {{- with .Values.env }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - {name: admin, containerPort: 9090}
          livenessProbe:
            httpGet: {path: /live, port: admin}
            timeoutSeconds: 6
          readinessProbe:
            httpGet: {path: /ready, port: admin}
            timeoutSeconds: 6
          resources: {{ toJson .Values.resources }}
          # Root owns the logs, and needs no capability to read them.
          securityContext:
            runAsUser: 0
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          volumeMounts:
            - {name: config, mountPath: /etc/lograil, readOnly: true}
            - {name: state, mountPath: /var/lib/lograil}
            {{- /* Links lead somewhere only if each directory is mounted at its own path. */}}
            {{- range $name, $path := $readOnly }}
            - {name: {{ $name }}, mountPath: {{ $path | quote }}, readOnly: true}
            {{- end }}
      volumes:
        - name: config
          configMap: {name: {{ .Release.Name }}}
        - name: state
          hostPath: {path: {{ .Values.stateDirectory | quote }}, type: DirectoryOrCreate}
        {{- range $name, $path := $readOnly }}
        - name: {{ $name }}
          hostPath: {path: {{ $path | quote }}{{ if eq $name "docker" }}, type: DirectoryOrCreate{{ end }}}
        {{- end }}
