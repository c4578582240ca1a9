# Made by `make generate` from fencing/install. Do not edit.
{{- if (dig "enabled" true .Values.AsMap) }}
{{- if (dig "agent" "enabled" true .Values.AsMap) }}
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: node-fencing-agent
  namespace: {{ toJson .Release.Namespace }}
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
      labels: {{ toJson (include "node-fencing.merge" (list .Values.agent.podLabels (fromJson `{"app.kubernetes.io/name": "node-fencing", "app.kubernetes.io/component": "agent"}`)) | fromJson) }}
      annotations: {{ toJson (include "node-fencing.merge" (list (fromJson `{"prometheus.io/scrape": "true", "prometheus.io/port": "9742"}`) .Values.agent.podAnnotations) | fromJson) }}
    spec:
      dnsPolicy: Default
      enableServiceLinks: false
      priorityClassName: {{ toJson (dig "agent" "priorityClassName" "system-node-critical" .Values.AsMap) }}
      nodeSelector: {{ toJson .Values.agent.nodeSelector }}
      imagePullSecrets:
      {{- range .Values.imagePullSecrets }}
      - {{ toJson . }}
      {{- end }}
      serviceAccountName: node-fencing-agent
      hostNetwork: true
      tolerations:
      - operator: Exists
      terminationGracePeriodSeconds: 300
      containers:
      - name: agent
        image: {{ toJson .Values.image }}
        imagePullPolicy: {{ toJson .Values.imagePullPolicy }}
        args:
        - agent
        - --node-name=$(NODE_NAME)
        - --namespace=$(POD_NAMESPACE)
        - --listen=[$(NODE_IP)]:9741
        - --metrics-address=[$(NODE_IP)]:9742
        - --watchdog
        - {{ toJson .Values.agent.watchdog }}
        - --log-format
        - {{ toJson .Values.logFormat }}
        {{- range .Values.agent.extraArgs }}
        - {{ toJson . }}
        {{- end }}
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
        {{- range .Values.agent.extraEnv }}
        - {{ toJson . }}
        {{- end }}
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
        resources: {{ toJson .Values.agent.resources }}
        securityContext:
          privileged: true
          runAsUser: 0
          readOnlyRootFilesystem: true
        volumeMounts:
        - name: state
          mountPath: /var/lib/node-fencing
        {{- range .Values.agent.extraVolumeMounts }}
        - {{ toJson . }}
        {{- end }}
      volumes:
      - name: state
        hostPath:
          path: /var/lib/node-fencing
          type: DirectoryOrCreate
      {{- range .Values.agent.extraVolumes }}
      - {{ toJson . }}
      {{- end }}
      affinity: {{ toJson (include "node-fencing.merge" (list (fromJson `{}`) .Values.agent.affinity) | fromJson) }}
{{- end }}
{{- end }}
