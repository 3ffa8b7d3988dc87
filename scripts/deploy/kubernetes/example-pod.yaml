# A pod with no privilege and no token, which finds the Hub at /kernels/hub.
apiVersion: v1
kind: Pod
metadata:
  name: kernelsfs-example
spec:
  restartPolicy: Never
  automountServiceAccountToken: false
  securityContext:
    runAsUser: 1000
    runAsNonRoot: true
    seccompProfile:
      type: RuntimeDefault
  # On a new node, this pod can start before the mount is there.
  initContainers:
    - name: wait-for-kernels
      image: debian:12-slim
      command: [sh, -c, "until cat /kernels/hub/.status >/dev/null; do sleep 1; done"]
      securityContext: &unprivileged
        allowPrivilegeEscalation: false
        capabilities:
          drop: [ALL]
      volumeMounts: &kernels
        - name: kernels
          mountPath: /kernels
          mountPropagation: HostToContainer
          readOnly: true
  containers:
    - name: job
      image: debian:12-slim
      command: [ls, -l, /kernels/hub/kernels-community/activation@v1/]
      securityContext: *unprivileged
      volumeMounts: *kernels
  volumes:
    # The mount's parent, so that a new mount replaces the old one here too.
    - name: kernels
      hostPath:
        path: /var/lib/kernelsfs
        type: DirectoryOrCreate
