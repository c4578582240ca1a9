# Made by `make generate` from fencing/install. Do not edit.
{{- if (dig "enabled" true .Values.AsMap) }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: node-fencing-controller
  namespace: {{ toJson .Release.Namespace }}
  labels:
    app.kubernetes.io/name: node-fencing
spec:
  replicas: {{ toJson .Values.controller.replicas }}
  selector:
    matchLabels:
      app.kubernetes.io/name: node-fencing
      app.kubernetes.io/component: controller
  strategy:
    type: RollingUpdate
    rollingUpdate:
      maxSurge: 0
      maxUnavailable: 1
  template:
    metadata:
      labels: {{ toJson (include "node-fencing.merge" (list .Values.controller.podLabels (fromJson `{"app.kubernetes.io/name": "node-fencing", "app.kubernetes.io/component": "controller"}`)) | fromJson) }}
      annotations: {{ toJson (include "node-fencing.merge" (list (fromJson `{"prometheus.io/scrape": "true", "prometheus.io/port": "9740"}`) .Values.controller.podAnnotations) | fromJson) }}
    spec:
      dnsPolicy: Default
      enableServiceLinks: false
      priorityClassName: {{ toJson (dig "controller" "priorityClassName" "system-cluster-critical" .Values.AsMap) }}
      nodeSelector: {{ toJson .Values.controller.nodeSelector }}
      imagePullSecrets:
      {{- range .Values.imagePullSecrets }}
      - {{ toJson . }}
      {{- end }}
      serviceAccountName: node-fencing-controller
      {{- if .Values.controller.hostNetwork }}
      hostNetwork: true
      {{- end }}
      affinity: {{ toJson (include "node-fencing.merge" (list (fromJson `{"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [{"labelSelector": {"matchLabels": {"app.kubernetes.io/name": "node-fencing", "app.kubernetes.io/component": "controller"}}, "topologyKey": "kubernetes.io/hostname"}], "preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 50, "podAffinityTerm": {"labelSelector": {"matchLabels": {"app.kubernetes.io/name": "node-fencing", "app.kubernetes.io/component": "controller"}}, "topologyKey": "topology.kubernetes.io/zone"}}]}, "nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 100, "preference": {"matchExpressions": [{"key": "node-role.kubernetes.io/control-plane", "operator": "Exists"}]}}]}}`) .Values.controller.affinity) | fromJson) }}
      tolerations:
      - key: node-role.kubernetes.io/control-plane
        operator: Exists
        effect: NoSchedule
      - key: CriticalAddonsOnly
        operator: Exists
      - key: node.kubernetes.io/not-ready
        operator: Exists
        effect: NoExecute
        tolerationSeconds: 30
      - key: node.kubernetes.io/unreachable
        operator: Exists
        effect: NoExecute
        tolerationSeconds: 30
      {{- range .Values.controller.extraTolerations }}
      - {{ toJson . }}
      {{- end }}
      securityContext:
        runAsNonRoot: true
        {{- if not .Values.openshift }}
        runAsUser: 65532
        runAsGroup: 65532
        {{- end }}
        seccompProfile:
          type: RuntimeDefault
      containers:
      - name: controller
        image: {{ toJson .Values.image }}
        imagePullPolicy: {{ toJson .Values.imagePullPolicy }}
        args:
        - controller
        - --node-name=$(NODE_NAME)
        - --namespace=$(POD_NAMESPACE)
        - --metrics-address=:9740
        - --log-format
        - {{ toJson .Values.logFormat }}
        {{- range .Values.controller.extraArgs }}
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
        {{- range .Values.controller.extraEnv }}
        - {{ toJson . }}
        {{- end }}
        terminationMessagePolicy: FallbackToLogsOnError
        ports:
        - name: metrics
          containerPort: 9740
        startupProbe:
          httpGet:
            path: /healthz
            port: metrics
          periodSeconds: 2
          timeoutSeconds: 5
          failureThreshold: 150
        livenessProbe:
          httpGet:
            path: /healthz
            port: metrics
          periodSeconds: 10
          timeoutSeconds: 5
          failureThreshold: 6
        readinessProbe:
          httpGet:
            path: /readyz
            port: metrics
          periodSeconds: 5
          timeoutSeconds: 5
          failureThreshold: 3
        resources: {{ toJson .Values.controller.resources }}
        securityContext:
          allowPrivilegeEscalation: false
          capabilities:
            drop:
            - ALL
          readOnlyRootFilesystem: true
        volumeMounts:
        - name: tmp
          mountPath: /tmp
        {{- range .Values.controller.extraVolumeMounts }}
        - {{ toJson . }}
        {{- end }}
      volumes:
      - name: tmp
        emptyDir:
          medium: Memory
          sizeLimit: 16Mi
      {{- range .Values.controller.extraVolumes }}
      - {{ toJson . }}
      {{- end }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: node-fencing-controller
  namespace: {{ toJson .Release.Namespace }}
  labels:
    app.kubernetes.io/name: node-fencing
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: node-fencing
      app.kubernetes.io/component: controller
{{- end }}
