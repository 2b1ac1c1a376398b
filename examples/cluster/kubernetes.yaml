# Two replicas at http://tensorwell:7470. Put your image's name below, and make the token first:
#   kubectl create secret generic tensorwell --from-literal=token="$(openssl rand -hex 32)"
# Each ConfigMap is one recipe, of at most 1 MiB. The dataset is below. This adds the model:
#   kubectl create configmap tensorwell-dummy-dense --from-file=examples/dummy-dense
apiVersion: v1
kind: ConfigMap
metadata:
  name: tensorwell-photos
data:
  manifest.json: |
    {
      "dataset": {"samples": 1e9, "per_file": 1000, "format": "tar"},
      "tensors": {
        "image": {"shape": [224, 224, 3], "dtype": "uint8", "encode": "jpeg"},
        "label": {"shape": [], "dist": "randint", "high": 1000}
      }
    }
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: tensorwell
spec:
  replicas: 2
  selector:
    matchLabels: {app: tensorwell}
  template:
    metadata:
      labels: {app: tensorwell}
    spec:
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 30 # the pause of preStop, and --drain-timeout's 20
      securityContext:
        runAsNonRoot: true
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: tensorwelld
          image: tensorwell:2.0.0
          args: [--manifests, /manifests, --token-file, /secret/token]
          ports:
            - {name: http, containerPort: 7470}
          startupProbe: # a GPU's driver may have to compile the kernels first
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 150
          readinessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 3
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 3
          lifecycle:
            preStop: # until the Service has stopped sending requests here
              exec: {command: [sleep, "5"]}
          resources:
            requests: {cpu: "2", memory: 1Gi}
            limits: {memory: 3Gi} # with an image for GPUs, add nvidia.com/gpu: 1
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: photos, mountPath: /manifests/photos}
            - {name: dummy-dense, mountPath: /manifests/dummy-dense}
            - {name: token, mountPath: /secret}
      volumes:
        - name: photos
          configMap: {name: tensorwell-photos}
        - name: dummy-dense
          configMap: {name: tensorwell-dummy-dense, optional: true}
        - name: token
          secret: {secretName: tensorwell, defaultMode: 0440}
---
apiVersion: v1
kind: Service
metadata:
  name: tensorwell
spec:
  selector: {app: tensorwell}
  ports:
    - {name: http, port: 7470, targetPort: http}
