"""A run's initial policy: a new one, or its parent extended with the actions and vision that the data needs."""

from collections import Counter
from pathlib import Path

from rich.console import Console

from altrans.agents.network import VISION_WEIGHT_PREFIXES
from altrans.agents.policy import Policy, read_weights
from altrans.cluster.config import TrainConfig
from altrans.cluster.train.aligner_phase import train_aligner
from altrans.data.corpus import Corpus
from altrans.data.corruption.generator import ErrorMaker
from altrans.data.licenses import ProvenanceEntry, get_model_license
from altrans.data.vocabulary import learn_corpus_vocabulary
from altrans.models.aligner.serialization import WEIGHT_PREFIX, load_aligner
from altrans.models.device import select_device
from altrans.models.manifest import WEIGHTS_FILE, Manifest, NetworkConfig, VisionConfig, find_policy
from altrans.models.picture_config import PictureConfig
from altrans.models.picture_features import PictureFeatures
from altrans.rewards.config import RewardConfig
from altrans.rewards.model import RewardModel, get_preference_weights
from altrans.text.actions import Phrase
from altrans.text.oracle import find_edit_action

_MAX_PROPOSAL_DRAFTS = 20_000
"""For each source."""

_MAX_PROPOSED_PHRASES = 3000


def build_initial_policy(
    config: TrainConfig, corpus: Corpus, error_maker: ErrorMaker, console: Console
) -> Policy:
    parent_directory = find_policy(config.parent) if config.parent else None
    if parent_directory:
        base, weights = Manifest.from_directory(parent_directory), dict(read_weights(parent_directory))
    else:
        base, weights = _create_manifest(config.network or NetworkConfig()), {}
    teacher = Manifest.from_directory(find_policy(config.teacher)) if config.teacher else base
    actions = config.actions
    inherited_vocabulary = base.vocabulary.add_phrases(teacher.vocabulary.ids)
    vocabulary = learn_corpus_vocabulary(
        corpus.records.labeled,
        error_maker,
        inherited_vocabulary,
        min_count=actions.min_count,
        max_new=actions.max_new,
    ).add_phrases([*actions.declared_phrases, *_collect_proposed_phrases(config, corpus)])

    trains_vision = bool(corpus.records.with_images) and not config.text_only
    vision = None if config.text_only else base.vision
    if trains_vision:
        vision = resolve_vision_config(config.image_encoder, base.vision)
    inherits_vision = vision is not None and vision is base.vision
    if not inherits_vision:
        weights = {
            name: value for name, value in weights.items() if not name.startswith(VISION_WEIGHT_PREFIXES)
        }
    if vision and trains_vision:
        # A parent that fuses by cross-attention alone gets no aligner. One with a fine-tuned image encoder
        # keeps its aligner, since it no longer sees the cached features on which the aligner trains.
        skips_aligner = inherits_vision and (vision.unfrozen_layers or not vision.aligner)
        if config.aligner.epochs and not skips_aligner:
            parent = (
                load_aligner(parent_directory / WEIGHTS_FILE)[0]
                if parent_directory and vision.aligner
                else None
            )
            aligner = train_aligner(config, corpus, base.network, vision, parent, console)
            vision = vision.model_copy(update={"aligner": aligner.spec})
            weights |= aligner.state_dict(prefix=WEIGHT_PREFIX)
        if config.unfrozen_image_layers > vision.unfrozen_layers:
            vision = vision.model_copy(update={"unfrozen_layers": config.unfrozen_image_layers})

    provenance = [*base.provenance, *teacher.provenance]
    provenance += [
        ProvenanceEntry(role="data", name=data.name, license=data.license) for data in corpus.sources
    ]
    if vision:
        encoder_name = vision.config.name if vision.config.library == "siglip" else vision.config.encoder
        provenance.append(_create_encoder_entry(encoder_name))
    manifest = base.replace_fields(
        substitutes=vocabulary.substitutes,
        inserts=vocabulary.inserts,
        unfrozen_layers=max(base.unfrozen_layers, config.unfrozen_layers),
        vision=vision,
        style=base.style.merge_with(teacher.style),
        passes=config.episode.max_steps,
        provenance=tuple(dict.fromkeys(provenance)),
        held_out=base.held_out if config.is_aligner_only else {},
    )
    policy = Policy(manifest, select_device())
    policy.inherit_weights(weights)
    return policy


def create_preference_model(config: TrainConfig) -> RewardModel | None:
    """A reward model that loads only the run's preference judges, or None if RL has none."""
    if not (config.rl.epochs and (preferences := get_preference_weights(config.rewards))):
        return None
    terms = config.rewards.model_dump()
    for term, name in config.rewards.get_active_judges().keys() - preferences.keys():
        terms[term]["judges"][name]["weight"] = 0
    return RewardModel(RewardConfig(terms))


def _collect_proposed_phrases(config: TrainConfig, corpus: Corpus) -> list[Phrase]:
    """The actions needed for the edits that the preference judges propose on the training drafts."""
    if not (reward_model := create_preference_model(config)):
        return []
    counts: Counter[Phrase] = Counter()
    for source in corpus.sources:
        for record in source.records[:: len(source.records) // _MAX_PROPOSAL_DRAFTS + 1]:
            actions = (
                find_edit_action(record.draft, edit)[1] for edit in reward_model.propose_edits(record.draft)
            )
            counts.update(action for action in actions if isinstance(action, Phrase))
    return [phrase for phrase, _ in counts.most_common(_MAX_PROPOSED_PHRASES)]


def _create_manifest(network: NetworkConfig) -> Manifest:
    if Path(network.encoder).is_dir():  # Workers and later commands have other working directories.
        network = network.model_copy(update={"encoder": str(Path(network.encoder).resolve())})
    return Manifest(network=network, provenance=(_create_encoder_entry(network.encoder),))


def _create_encoder_entry(name: str) -> ProvenanceEntry:
    return ProvenanceEntry(role="encoder", name=Path(name).name, license=get_model_license(name))


def resolve_vision_config(requested: PictureConfig | None, inherited: VisionConfig | None) -> VisionConfig:
    """`inherited` itself, unless `requested` names a different image encoder."""
    config = requested or PictureConfig()
    source = Path(config.source)
    if config.source and source.exists() and not source.is_absolute():  # An export may run elsewhere.
        config = config.model_copy(update={"weights": source.absolute()})
    if inherited and (requested is None or inherited.config in (requested, config)):
        return inherited
    region_count, width = PictureFeatures(config).shape
    return VisionConfig(config=config, region_count=region_count, width=width)
