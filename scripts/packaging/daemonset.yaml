# Ships each node's pod logs. Set the image and OTLP_URL first.
apiVersion: v1
kind: ConfigMap
metadata:
  name: lograil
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
        outputs:
          - name: collector
            to: otlp=${OTLP_URL}
            resource:
              host.name: ${NODE_NAME}
              k8s.node.name: ${NODE_NAME}
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: lograil
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: lograil}
  template:
    metadata:
      labels: {app.kubernetes.io/name: lograil}
    spec:
      automountServiceAccountToken: false
      tolerations:
        - operator: Exists
      containers:
        - name: lograil
          image: lograil:0.1.0
          args: [--config, /etc/lograil/lograil.yaml]
          env:
            - name: OTLP_URL
              value: http://collector:4318
            - name: NODE_NAME
              valueFrom:
                fieldRef: {fieldPath: spec.nodeName}
          ports:
            - {name: admin, containerPort: 9090}
          livenessProbe:
            httpGet: {path: /live, port: admin}
            timeoutSeconds: 6
          readinessProbe:
            httpGet: {path: /ready, port: admin}
            timeoutSeconds: 6
          resources:
            requests: {cpu: 20m, memory: 32Mi}
            limits: {memory: 128Mi}
          # Root owns the logs, and needs no capability to read them.
          securityContext:
            runAsUser: 0
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          volumeMounts:
            - {name: config, mountPath: /etc/lograil, readOnly: true}
            - {name: logs, mountPath: /var/log/pods, readOnly: true}
            # With cri-dockerd, each pod's log is a link into Docker's directory.
            - {name: docker-logs, mountPath: /var/lib/docker/containers, readOnly: true}
            - {name: state, mountPath: /var/lib/lograil}
      volumes:
        - name: config
          configMap: {name: lograil}
        - name: logs
          hostPath: {path: /var/log/pods}
        - name: docker-logs
          hostPath: {path: /var/lib/docker/containers, type: DirectoryOrCreate}
        - name: state
          hostPath: {path: /var/lib/lograil, type: DirectoryOrCreate}
