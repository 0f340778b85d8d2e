import pytest
import torch
from tiny_models import RECORDS, create_policy, train_policy
from transformers import AutoModel, AutoTokenizer, ModernBertConfig, ModernBertForMaskedLM

import altrans
from altrans.agents.export.exporter import export_policy
from altrans.models.language.adapters import AdapterEncoder


@pytest.fixture(scope="module")
def modernbert(encoder, tmp_path_factory):
    """One global and two local layers, with a window shorter than the test sentences."""
    directory = tmp_path_factory.mktemp("modernbert")
    tokenizer = AutoTokenizer.from_pretrained(encoder)
    tokenizer.save_pretrained(directory)
    sizes = {"hidden_size": 64, "intermediate_size": 96, "num_hidden_layers": 3, "num_attention_heads": 2}
    token_ids = {
        "pad_token_id": 1,
        "bos_token_id": 0,
        "cls_token_id": 0,
        "eos_token_id": 2,
        "sep_token_id": 2,
    }
    torch.manual_seed(0)
    config = ModernBertConfig(
        vocab_size=len(tokenizer), local_attention=4, initializer_range=0.2, **sizes, **token_ids
    )
    ModernBertForMaskedLM(config).save_pretrained(directory)
    return str(directory)


@torch.no_grad()
def test_initial_adapters_reproduce_the_base_model_on_a_padded_batch(modernbert):
    base = AutoModel.from_pretrained(modernbert, attn_implementation="eager").eval()
    token_ids = torch.arange(5, 29).reshape(2, 12)
    mask = torch.arange(12) < torch.tensor([[12], [5]])
    expected = base(input_ids=token_ids, attention_mask=mask.long()).last_hidden_state
    encoder = AdapterEncoder(base, 8)
    assert len(encoder.adapters) == 6
    torch.testing.assert_close(encoder(token_ids, mask.long())[mask], expected[mask])


@pytest.mark.slow
def test_policy_trains_and_exports(modernbert, tmp_path):
    policy = create_policy(modernbert)
    train_policy(policy, RECORDS, epochs=300)
    export_policy(policy, tmp_path / "export")
    results = altrans.load(tmp_path / "export").correct([record.draft for record in RECORDS])
    assert [result.text for result in results] == [record.corrections[0] for record in RECORDS]
