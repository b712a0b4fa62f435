apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}
  namespace: {{ .Release.Namespace }}
data:
  lograil.yaml: |
    admin: 0.0.0.0:9090
    state_dir: /var/lib/lograil
    # A pod has a share of the cores, and none of its own.
    threads: 2
    pin: off
    drain_timeout: 20s
    pipelines:
      pods:
        inputs: /var/log/pods/*/*/*.log
        kubernetes: true
        node: ${NODE_NAME}
        {{- with .Values.pipeline }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
        outputs:
          {{- toYaml .Values.outputs | nindent 10 }}
      {{- if .Values.journal.enabled }}
      journal:
        inputs:
          - source: journal://
            units: {{ toJson .Values.journal.units }}
        {{- with pick .Values.pipeline "redact" "mask" }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
        outputs:
          {{- toYaml .Values.outputs | nindent 10 }}
      {{- end }}
