import pytest
import torch
from torch.overrides import TorchFunctionMode
from transformers import AutoModelForCausalLM, AutoModelForMaskedLM, GPT2Config, GPT2LMHeadModel

from altrans.models.language import language_model
from altrans.models.language.language_model import CausalModel, MaskedModel, ScoringQuery
from altrans.models.pretrained import load_tokenizer

TEXTS = [
    ("He", " go", " home now"),
    ("She saw", "", " dog"),
    ("He", " goes", " home now"),
    ("", "He", " go"),
    ("She saw", " a very small", " dog"),
    ("He go home", "", ""),
    ("He", " go", " home now"),
]


@pytest.fixture(scope="module")
def decoder(encoder, tmp_path_factory):
    directory, tokenizer = tmp_path_factory.mktemp("decoder"), load_tokenizer(encoder)
    torch.manual_seed(0)
    config = GPT2Config(vocab_size=len(tokenizer), n_embd=32, n_layer=2, n_head=2, initializer_range=0.3)
    GPT2LMHeadModel(config).save_pretrained(directory)
    tokenizer.save_pretrained(directory)
    return str(directory)


@pytest.fixture(params=["cpu", "gpu"])
def device_settings(request, monkeypatch, exact_language_models):
    """Small batches. The "gpu" case runs a GPU's batch scaling and attention kernel on the CPU."""
    monkeypatch.setattr(language_model, "_MAX_TREE_TOKENS", 4)
    monkeypatch.setattr(language_model, "_BATCH_TOKENS", 12)
    if request.param == "gpu":
        monkeypatch.setattr(language_model, "scale_batch_size", lambda size, _: 16 * size)
        monkeypatch.setattr("altrans.models.pretrained._select_attention", lambda _: "sdpa")


def encode_queries(tokenizer, texts=TEXTS):
    return [
        ScoringQuery(*(tuple(tokenizer.encode(part, add_special_tokens=False)) for part in parts))
        for parts in texts
    ]


def test_causal_scores_match_scoring_each_query_separately(decoder, device_settings):
    model, reference = CausalModel(decoder), AutoModelForCausalLM.from_pretrained(decoder)
    queries = encode_queries(model.tokenizer)

    def score_query(query):
        ids = torch.tensor([model.tokenizer.bos_token_id, *sum(query, ())])
        log_probs = reference(ids[None]).logits[0, :-1].log_softmax(-1).gather(1, ids[1:, None])
        return log_probs[len(query.before) :].sum().item()

    assert model.compute_log_probs(queries) == pytest.approx(list(map(score_query, queries)), abs=1e-3)
    assert model.compute_log_probs([]) == []


def test_masked_scores_match_scoring_each_query_separately(encoder, device_settings):
    model, reference = MaskedModel(encoder), AutoModelForMaskedLM.from_pretrained(encoder)
    tokenizer, queries = model.tokenizer, encode_queries(model.tokenizer)

    def score_query(query):
        masks = [tokenizer.mask_token_id] * len(query.middle)
        ids = torch.tensor(
            [tokenizer.cls_token_id, *query.before, *masks, *query.after, tokenizer.sep_token_id]
        )
        log_probs = reference(ids[None]).logits[0, 1 + len(query.before) :].log_softmax(-1)
        return sum(log_probs[index, token_id].item() for index, token_id in enumerate(query.middle))

    assert model.compute_log_probs(queries) == pytest.approx(list(map(score_query, queries)), abs=1e-3)
    assert model.compute_log_probs([]) == []


class HostReadCounter(TorchFunctionMode):
    """Counts the explicit tensor reads that would synchronize a GPU with the host."""

    count = 0

    def __torch_function__(self, function, types, args=(), kwargs=None):
        self.count += function.__name__ in ("item", "tolist", "cpu", "numpy", "nonzero")
        return function(*args, **(kwargs or {}))


@pytest.mark.parametrize(
    ("model_class", "fixture_name"), [(MaskedModel, "encoder"), (CausalModel, "decoder")]
)
def test_results_are_read_to_the_host_once_per_call(model_class, fixture_name, request):
    model = model_class(request.getfixturevalue(fixture_name))
    queries = encode_queries(model.tokenizer, [(f"He saw {number}", " cats", ".") for number in range(300)])
    with HostReadCounter() as counter:
        model.compute_log_probs(queries)
    assert counter.count == 1
