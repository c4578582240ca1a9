# Made by `make generate` from fencing/install. Do not edit.
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: node-fencing-agent
  namespace: node-fencing
  labels:
    app.kubernetes.io/name: node-fencing
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: node-fencing
      app.kubernetes.io/component: agent
  updateStrategy:
    type: RollingUpdate
    rollingUpdate:
      maxSurge: 0
      maxUnavailable: 1
  template:
    metadata:
      labels:
        app.kubernetes.io/name: node-fencing
        app.kubernetes.io/component: agent
      annotations:
        prometheus.io/scrape: 'true'
        prometheus.io/port: '9742'
    spec:
      dnsPolicy: Default
      enableServiceLinks: false
      priorityClassName: system-node-critical
      nodeSelector:
        kubernetes.io/os: linux
      serviceAccountName: node-fencing-agent
      hostNetwork: true
      tolerations:
      - operator: Exists
      terminationGracePeriodSeconds: 300
      containers:
      - name: agent
        image: node-fencing:0.2.0
        imagePullPolicy: IfNotPresent
        args:
        - agent
        - --node-name=$(NODE_NAME)
        - --namespace=$(POD_NAMESPACE)
        - --listen=[$(NODE_IP)]:9741
        - --metrics-address=[$(NODE_IP)]:9742
        - --watchdog
        - /dev/watchdog
        - --log-format
        - text
        env:
        - name: NODE_NAME
          valueFrom:
            fieldRef:
              fieldPath: spec.nodeName
        - name: POD_NAMESPACE
          valueFrom:
            fieldRef:
              fieldPath: metadata.namespace
        - name: NODE_IP
          valueFrom:
            fieldRef:
              fieldPath: status.hostIP
        terminationMessagePolicy: FallbackToLogsOnError
        ports:
        - name: witness
          containerPort: 9741
          protocol: UDP
        - name: metrics
          containerPort: 9742
        readinessProbe:
          httpGet:
            path: /readyz
            port: metrics
          periodSeconds: 10
          timeoutSeconds: 5
          failureThreshold: 3
        resources:
          requests:
            cpu: 10m
            memory: 48Mi
        securityContext:
          privileged: true
          runAsUser: 0
          readOnlyRootFilesystem: true
        volumeMounts:
        - name: state
          mountPath: /var/lib/node-fencing
      volumes:
      - name: state
        hostPath:
          path: /var/lib/node-fencing
          type: DirectoryOrCreate
