import numpy as np
import torch
from tiny_models import create_policy

from altrans.agents.rl.config import RLConfig
from altrans.agents.rl.global_weights import GlobalWeights, select_rl_parameters
from altrans.agents.rl.objective import Gradient
from altrans.models.manifest import VisionConfig
from altrans.models.picture_config import PictureConfig


def test_vision_parameters_train_only_with_images(encoder):
    network = create_policy(
        encoder, vision=VisionConfig(config=PictureConfig(), region_count=5, width=8)
    ).network
    all_names = network.trainable().keys()
    assert select_rl_parameters(network, has_images=True).keys() == all_names
    frozen_names = all_names - select_rl_parameters(network, has_images=False).keys()
    assert frozen_names == {f"fusion.{name}" for name, _ in network.fusion.named_parameters()}


def test_lora_parameters_never_train(encoder):
    with_lora, without_lora = (create_policy(encoder, lora_rank=rank).network for rank in (4, 0))
    assert len(with_lora.trainable()) > len(without_lora.trainable())
    assert select_rl_parameters(with_lora, has_images=True).keys() == without_lora.trainable().keys()


def test_optimizer_state_from_a_run_that_trained_all_weights_resumes_with_some_frozen():
    parameters = [torch.nn.Parameter(torch.zeros(size)) for size in (2, 3, 4)]
    original = GlobalWeights(parameters, RLConfig())
    original.update([Gradient(np.ones(9, np.float32), 1, 1, 0, 0, 0)], 0.1)
    parameters = [torch.nn.Parameter(torch.zeros(size), requires_grad=size != 3) for size in (2, 3, 4)]
    resumed = GlobalWeights(parameters, RLConfig())
    resumed.optimizer.load_state_dict(original.optimizer.state_dict())
    resumed.update([Gradient(np.ones(6, np.float32), 1, 1, 0, 0, 0)], 0.1)
    assert [resumed.optimizer.state[parameter]["step"] for parameter in parameters] == [2, 1, 2]
    assert [bool(parameter.any()) for parameter in parameters] == [True, False, True]
