# For: ray job submit --runtime-env cluster/runtime_env.yaml --working-dir . -- python -m altrans train ...
# The checkout is the code that runs. Its dependencies come from the nodes' image: see cluster/Dockerfile.

# Ray uploads at most 100 MiB, and also excludes whatever .gitignore names.
excludes:
  - /.venv
  - /data
  - /runs
  - /policies
  - /docs
  - /tests
  # Ray hashes the directory twice, and the job fails if a log has grown in between.
  - "*.log"
  - "*.out"
  # The links under altrans/ include these five, which would otherwise be uploaded twice.
  - /agents
  - /cluster
  - /configs
  - /envs
  - /rewards

env_vars:
  # How long `ray job stop` lets a run save before it kills it. Ray's own default is 3 seconds.
  RAY_JOB_STOP_WAIT_TIME_S: "300"
