# A cluster of AWS machines: `ray up cluster/vms.yaml`, then `ray dashboard cluster/vms.yaml` to reach it.
# Set the Docker image (built from cluster/Dockerfile, with Python 3.14) and the region. `ray up` gives every
# node the token in your ~/.ray/auth_token.
# The head resolves ImageId when it starts workers, so allow its role (ray-autoscaler-v1) ssm:GetParameters,
# or replace ImageId with the id that `aws ssm get-parameter --name /aws/service/...` prints.
cluster_name: altrans
max_workers: 10
idle_timeout_minutes: 2

provider:
  type: aws
  region: us-west-2
  cache_stopped_nodes: false

auth:
  ssh_user: ubuntu

docker:
  image: registry.example.com/altrans:0.2.0
  container_name: altrans
  run_options:
    - --ulimit nofile=65536:65536
    - --env NVIDIA_VISIBLE_DEVICES=all  # Ray selects the NVIDIA runtime, which exposes no GPU without this.
  head_run_options:
    - --env AWS_EC2_METADATA_DISABLED=false  # The head reaches S3 through its instance role.

head_node_type: head
available_node_types:
  head:
    # The driver uses the head's cores, and its GPU for the warm start and the evaluations.
    resources: {CPU: 0, GPU: 1}
    node_config:
      InstanceType: g6.2xlarge
      # Ubuntu 24.04 with Docker and the NVIDIA driver. Ray's default is Ubuntu 18.04.
      ImageId: &machine_image resolve:ssm:/aws/service/deeplearning/ami/x86_64/base-oss-nvidia-driver-gpu-ubuntu-24.04/latest/ami-id
      BlockDeviceMappings: &disk
        - DeviceName: /dev/sda1
          Ebs: {VolumeSize: 256}
  workers:
    min_workers: 0
    max_workers: 8
    resources: {CPU: 4}
    node_config:
      InstanceType: m7i.xlarge
      ImageId: *machine_image
      InstanceMarketOptions: {MarketType: spot}  # A lost node costs only the work in flight.
      BlockDeviceMappings: *disk
  learners:
    min_workers: 0
    max_workers: 2
    resources: {CPU: 4, GPU: 1}
    node_config:
      InstanceType: g6.xlarge
      ImageId: *machine_image
      BlockDeviceMappings: *disk

# The Docker image contains every dependency.
setup_commands: []
head_setup_commands: []
worker_setup_commands: []

head_start_ray_commands:
  - ray stop
  - ray start --head --port=6379 --dashboard-host=127.0.0.1 --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray stop
  - ray start --address=$RAY_HEAD_IP:6379
