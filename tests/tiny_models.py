"""Real architectures at a size that trains in seconds, and judges with known scores."""

from altrans.data.corpus import CorpusSource
from altrans.data.corruption.generator import ErrorMaker
from altrans.data.records import Record
from altrans.data.starter import load_starter_records
from altrans.text.oracle import learn_vocabulary

SENTENCE_PAIRS = [
    ("He go home.", "He goes home."),
    ("She has cat.", "She has a cat."),
    ("We went to to school.", "We went to school."),
    ("They was happy.", "They were happy."),
    ("I recieve a letter.", "I receive a letter."),
    ("However it rains.", "However, it rains."),
    ("The sun is hot.", "The sun is hot."),
]
RECORDS = [Record(draft, (correction,)) for draft, correction in SENTENCE_PAIRS]
VOCABULARY = learn_vocabulary(SENTENCE_PAIRS, min_count=1)
REFERENCE_ONLY_REWARDS = {
    "grammar": {"judges": {"masked_lm": {"weight": 0}}},
    "coherence": {"weight": 0},
    "visual": {"weight": 0},
}


def save_encoder(directory):
    """A two-layer RoBERTa with a small byte-level vocabulary."""
    import torch
    from transformers import RobertaConfig, RobertaForMaskedLM, RobertaTokenizer

    texts = [record.draft for records in load_starter_records().values() for record in records]
    texts += [text for pair in SENTENCE_PAIRS for text in pair] * 50
    tokenizer = RobertaTokenizer(model_max_length=512).train_new_from_iterator(
        texts, 1500, show_progress=False
    )
    tokenizer.save_pretrained(directory)
    torch.manual_seed(0)
    config = RobertaConfig(
        vocab_size=len(tokenizer),
        hidden_size=64,
        intermediate_size=128,
        num_hidden_layers=2,
        num_attention_heads=2,
        max_position_embeddings=514,
        pad_token_id=tokenizer.pad_token_id,
        initializer_range=0.1,
    )
    RobertaForMaskedLM(config).save_pretrained(directory)
    return str(directory)


def create_policy(encoder, vocabulary=VOCABULARY, lora_rank=0, **fields):
    import torch

    from altrans.agents.policy import Policy
    from altrans.models.manifest import Manifest, NetworkConfig

    torch.manual_seed(0)
    network = NetworkConfig(encoder=encoder, adapter_size=16, head_size=32, lora_rank=lora_rank)
    manifest = Manifest(
        network=network, substitutes=vocabulary.substitutes, inserts=vocabulary.inserts, **fields
    )
    return Policy(manifest, dtype=torch.float32)


def create_sampler(records):
    from altrans.agents.sampler import WeightedSampler

    return WeightedSampler([CorpusSource("pairs", 1.0, list(records), "commercial")], ErrorMaker(), seed=0)


def train_policy(policy, records, epochs=500, images=None, teacher=None, **overrides):
    from altrans.agents.supervised.config import SupervisedConfig
    from altrans.agents.supervised.trainer import SupervisedTrainer

    config = SupervisedConfig(
        epochs=epochs, learning_rate=1e-2, batch_tokens=200, later_pass_fraction=1, **overrides
    )
    return list(SupervisedTrainer(policy, create_sampler(records), images, config, teacher).iter_steps())


def correct_texts(policy, drafts, images=None):
    edited = policy.create_decoder().correct_texts(
        drafts, images or [None] * len(drafts), threshold=0.5, passes=3
    )
    return [revision.text for revision in edited]


class BrevityJudge:
    """Rewards `scale` per removed character, times the record's `scale` field. Records its calls."""

    def __init__(self, scale=0.1):
        self.scale, self.calls = scale, []

    def __call__(self, revisions):
        self.calls.append(list(revisions))
        return [
            self.scale * r.record.fields.get("scale", 1) * (len(r.draft) - len(r.text)) for r in revisions
        ]


class FailingJudge:
    def __init__(self, scores=None):
        self.scores = scores

    def __call__(self, revisions):
        if self.scores is None:
            raise ConnectionError("the judge is unavailable")
        return self.scores


def save_siglip(directory, encoder):
    """A SigLIP model with one layer per tower, and the tiny encoder's tokenizer."""
    import json

    import torch
    from transformers import AutoTokenizer, SiglipConfig, SiglipModel

    tokenizer = AutoTokenizer.from_pretrained(encoder)
    tokenizer.save_pretrained(directory)
    tower = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
    text = {"vocab_size": len(tokenizer), "max_position_embeddings": 16, "bos_token_id": 0, "eos_token_id": 2}
    torch.manual_seed(0)
    config = SiglipConfig(text_config=tower | text, vision_config=tower | {"patch_size": 56})
    SiglipModel(config).save_pretrained(directory)
    preprocessing = {"image_mean": [0.5] * 3, "image_std": [0.5] * 3, "size": {"height": 224, "width": 224}}
    (directory / "preprocessor_config.json").write_text(json.dumps(preprocessing))
    return str(directory)
