# A training run on Kubernetes, with KubeRay 1.6 or later: kubectl apply -f cluster/rayjob.yaml
# Set the image (built from cluster/Dockerfile, with Python 3.14) and the bucket. Only the head needs the
# secret `altrans-s3`, with AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: altrans
spec:
  entrypoint: >-
    python -m altrans train --data s3://my-bucket/data/essays --out s3://my-bucket/runs/essays
    rl.workers=32 rl.feed=trajectories rl.learners=2 rl.gpus_per_learner=1
  runtimeEnvYAML: |
    env_vars:
      RAY_JOB_STOP_WAIT_TIME_S: "300"
  shutdownAfterJobFinishes: true
  rayClusterSpec:
    rayVersion: "2.61.0"
    authOptions:
      mode: token
    enableInTreeAutoscaling: true
    autoscalerOptions:
      idleTimeoutSeconds: 120
    headGroupSpec:
      rayStartParams:
        num-cpus: "0"  # The head's cores are reserved for the driver.
      template:
        spec:
          containers:
            - name: head
              image: &image registry.example.com/altrans:0.2.0
              envFrom:
                - secretRef: {name: altrans-s3}
              resources:
                # The driver runs the warm start and the evaluations on this GPU.
                limits: {cpu: "8", memory: 24Gi, nvidia.com/gpu: "1"}
    workerGroupSpecs:
      - groupName: workers
        replicas: 0
        minReplicas: 0
        maxReplicas: 8
        rayStartParams: {}
        template:
          spec:
            containers:
              - name: worker
                image: *image
                resources:
                  limits: {cpu: "4", memory: 16Gi}
      - groupName: learners
        replicas: 0
        minReplicas: 0
        maxReplicas: 2
        rayStartParams: {}
        template:
          spec:
            containers:
              - name: learner
                image: *image
                resources:
                  limits: {cpu: "2", memory: 16Gi, nvidia.com/gpu: "1"}
