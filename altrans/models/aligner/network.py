"""A small ALBEF (Li et al. 2021): image-text alignment, fusion, and a matching head for each word.

Sentences are concatenated, as word ids with each word's sentence index. A word is predicted from its neighbors and
the image alone, so one forward pass masks every word in turn. `targets` below are the positions being predicted.
"""

from typing import NamedTuple, get_args

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from altrans.data.visual_words import VisualCategory
from altrans.models.aligner.lexicon import PADDING_ID
from altrans.models.aligner.spec import AlignerSpec
from altrans.models.aligner.visual_edits import AlignerInput, AlignerOutput

MASKED_LOGIT = -1e4
FORBIDDEN, SYNONYM, SAME_CLASS, SAME_KIND, OTHER_KIND = range(5)
"""The relation of a visual word to a candidate replacement."""

_CONFUSION_LOGITS = (MASKED_LOGIT, MASKED_LOGIT, 0.0, -3.0, -4.5)
"""For each relation, the log-odds of writing one word in place of the other."""

_CONTEXT_RADIUS, _LOCAL_RADIUS = 8, 3
_TOKEN_DIM, _HIDDEN_DIM, _OUTPUT_DIM, _ADAPTER_DIM, _HINT_DIM = 48, 128, 64, 64, 8
_CATEGORIES = get_args(VisualCategory)
_DROPOUT = 0.2
_CANDIDATE_COUNT = 4


class ImageEncoding(NamedTuple):
    regions: Tensor  # [images, regions, size]: V in the joint embedding space
    global_similarity: Tensor  # [images, stems]: with the whole image
    region_similarity: Tensor  # [images, stems]: with the most similar region


class MaskedWordPrediction(NamedTuple):
    text_log_probs: Tensor  # [targets, visual words]: given the neighbors
    fused_log_probs: Tensor  # [targets, visual words]: given the neighbors and the image
    global_similarity: Tensor  # [targets, visual words]
    region_similarity: Tensor  # [targets, visual words]
    context: Tensor  # [targets, hidden]


class MatchingOutput(NamedTuple):
    mismatch: Tensor  # [targets]: the log-likelihood ratio that the written word is wrong
    replacements: Tensor  # [targets, visual words]: log p(intended word | the written word is wrong)


class Aligner(nn.Module):
    """The names and order of the parameters are fixed by stored weights and optimizer states."""

    stem_ids: Tensor
    visual_indices: Tensor
    visual_word_ids: Tensor
    kind_ids: Tensor
    relation: Tensor
    confusion: Tensor
    kind_mask: Tensor

    def __init__(self, spec: AlignerSpec, image_width: int) -> None:
        super().__init__()
        self.spec = spec
        lexicon, size = spec.lexicon, spec.size
        for name, table in _build_lookup_tables(spec).items():
            self.register_buffer(name, torch.as_tensor(table), persistent=False)
        self.register_buffer("confusion", torch.tensor(_CONFUSION_LOGITS), persistent=False)

        # These five get no gradient. They are parameters so that they are saved and synchronized with the weights.
        self.embeddings = nn.Parameter(torch.zeros(len(lexicon.stems), size))
        self.word_basis = nn.Parameter(torch.zeros(spec.word_width, size))
        self.word_centre = nn.Parameter(torch.zeros(spec.word_width))
        self.picture_basis = nn.Parameter(torch.zeros(image_width, size))
        self.picture_centres = nn.Parameter(torch.zeros(2, image_width))

        self.picture_skip = nn.Parameter(torch.ones(1))
        self.picture_adapter = nn.Sequential(
            nn.Dropout(_DROPOUT),
            nn.Linear(size, _ADAPTER_DIM, bias=False),
            nn.Linear(_ADAPTER_DIM, size, bias=False),
        )
        self.own_tokens = nn.Parameter(torch.zeros(len(lexicon.entries), _TOKEN_DIM))
        self.stem_tokens = nn.Linear(size, _TOKEN_DIM)
        self.salience = nn.Linear(_TOKEN_DIM, 1)
        self.context = _build_mlp(
            (2 * _LOCAL_RADIUS + 1) * _TOKEN_DIM, 2 * _HIDDEN_DIM, _HIDDEN_DIM, _DROPOUT
        )
        self.own_outputs = nn.Parameter(torch.zeros(len(lexicon.visual_words), _OUTPUT_DIM + 1))
        self.stem_outputs = nn.Linear(size, _OUTPUT_DIM)
        self.blind_query = nn.Linear(_HIDDEN_DIM, _OUTPUT_DIM)
        self.place_gates = nn.Linear(_HIDDEN_DIM, 2 * 2 * _CONTEXT_RADIUS)
        self.token_gates = nn.Linear(_TOKEN_DIM, 2)
        self.region_query = nn.Linear(_HIDDEN_DIM, size, bias=False)
        self.strengths = nn.Linear(_HIDDEN_DIM, 4)
        self.glance = nn.Sequential(nn.Dropout(_DROPOUT), nn.Linear(2 * size, _OUTPUT_DIM))
        self.fusion = _build_mlp(_HIDDEN_DIM + _OUTPUT_DIM, _HIDDEN_DIM, _OUTPUT_DIM, _DROPOUT)
        self.blend = nn.Parameter(torch.tensor([0.0, 0.8, 0.2, 0.2]))
        self.hint = nn.Linear(_HIDDEN_DIM, _HINT_DIM)
        self.matching = _build_mlp(13 + len(_CATEGORIES) + _HINT_DIM, _HIDDEN_DIM // 2, 1)
        self.plain_matching = _build_mlp(2 + _TOKEN_DIM, _HIDDEN_DIM // 4, 1)
        self.suspicion = nn.Parameter(torch.full((1,), -2.0))
        """The prior log-odds that a visual word is wrong."""
        for layer in (
            self.picture_adapter[2],
            self.place_gates,
            self.region_query,
            self.strengths,
            self.fusion[3],
        ):
            nn.init.zeros_(layer.get_parameter("weight"))
        self.strengths.bias.data = torch.tensor([0.7, 0.2, 0.5, 1.0])
        self.eval()

    def project_images(self, images: Tensor) -> Tensor:  # [images, regions, size]
        global_mean, region_mean = self.picture_centres.detach()
        centered = torch.cat([images[:, :1] - global_mean, images[:, 1:] - region_mean], 1)
        regions = centered @ self.picture_basis.detach()
        return regions * self.picture_skip + self.picture_adapter(regions)

    def encode_images(self, images: Tensor) -> ImageEncoding:
        regions = self.project_images(images)
        similarity = regions @ self.embeddings.detach().T  # [images, regions, stems]
        return ImageEncoding(regions, similarity[:, 0], similarity[:, 1:].amax(1))

    def _embed_lexicon(self) -> Tensor:  # [lexicon entries, token dim]
        return self.own_tokens + self.stem_tokens(self.embeddings.detach() * 4)[self.stem_ids]

    def encode_sentences(self, words: Tensor, rows: Tensor, sentence_count: int) -> Tensor:
        """[sentences, size]: unit vectors for the contrastive loss."""
        embedded = self.embeddings.detach()[self.stem_ids[words]]
        weighted = embedded * self.salience(self._embed_lexicon()[words]).sigmoid()
        sums = weighted.new_zeros(sentence_count, weighted.shape[1]).index_add(0, rows, weighted)
        return functional.normalize(sums)

    def predict_masked_words(
        self,
        encoding: ImageEncoding,
        neighbors: Tensor,  # [targets, 2 * context radius], from `gather_neighbors`
        image_indices: Tensor,  # [targets]
    ) -> MaskedWordPrediction:
        embeddings, stems = self.embeddings.detach(), self.stem_ids[self.visual_word_ids]
        tokens = functional.embedding(neighbors, self._embed_lexicon())
        local = tokens[:, _CONTEXT_RADIUS - _LOCAL_RADIUS : _CONTEXT_RADIUS + _LOCAL_RADIUS].flatten(1)
        hidden = functional.layer_norm(self.context(torch.cat([local, tokens.mean(1)], 1)), (_HIDDEN_DIM,))
        outputs = self.own_outputs[:, 1:] + self.stem_outputs(embeddings[stems] * 4)
        text_log_probs = (self.blind_query(hidden) @ outputs.T + self.own_outputs[:, 0] * 4).log_softmax(-1)

        # A neighbor can direct attention ("shirt", for its color) or explain away an object in the image.
        gates = self.place_gates(hidden).unflatten(1, (2, -1)) + self.token_gates(tokens).mT
        neighbor_query, neighbor_bias = (gates @ embeddings[self.stem_ids[neighbors]]).unbind(1)
        regions = encoding.regions.index_select(0, image_indices)
        query = neighbor_query + self.region_query(hidden) * 0.1
        attention = (regions[:, 1:] @ query[..., None])[..., 0].softmax(-1)
        attended = (attention[:, None] @ regions[:, 1:])[:, 0]

        global_similarity, region_similarity = (
            s[:, stems].index_select(0, image_indices) for s in encoding[1:]
        )
        global_weight, attended_weight, region_weight, text_weight = self.strengths(hidden * 0.1).split(1, 1)
        fused = self.fusion(torch.cat([hidden, self.glance(torch.cat([regions[:, 0], attended], 1))], 1))
        logits = (
            (attended_weight * attended + neighbor_bias) @ embeddings[stems].T
            + fused @ outputs.T
            + global_weight * global_similarity
            + region_weight * region_similarity
            + text_weight * text_log_probs.detach()
        )
        return MaskedWordPrediction(
            text_log_probs, logits.log_softmax(-1), global_similarity, region_similarity, hidden
        )

    def blend_prediction(self, prediction: MaskedWordPrediction) -> MaskedWordPrediction:
        """Reweight the learned logits against the raw similarities, to generalize to unseen images."""
        logits = (torch.stack(prediction[:4]) * self.blend[:, None, None]).sum(0)
        return prediction._replace(fused_log_probs=logits.log_softmax(-1))

    def match_words(self, prediction: MaskedWordPrediction, written: Tensor) -> MatchingOutput:
        """Compare each written word, an index into the visual words, with its most probable replacement."""
        text_log_probs, fused_log_probs, global_similarity, region_similarity, context = prediction
        relation = self.relation[written].long()  # [targets, visual words]
        confusion = self.confusion[relation]
        synonym_mask = (relation != SYNONYM) * MASKED_LOGIT
        replacement_logits = fused_log_probs + confusion
        replacements = replacement_logits.log_softmax(-1)
        best_log_prob, best_replacement = replacements.max(-1, keepdim=True)
        scores = (fused_log_probs, text_log_probs, global_similarity, region_similarity)
        logits = (fused_log_probs + synonym_mask, replacement_logits, text_log_probs + confusion)
        features = [
            *(score.gather(1, word) for score in scores for word in (written[:, None], best_replacement)),
            *(values.logsumexp(-1, keepdim=True) for values in logits),
            (global_similarity + synonym_mask).amax(-1, keepdim=True),
            best_log_prob,
        ]
        category = self.kind_ids[written, None] == torch.arange(len(_CATEGORIES), device=written.device)
        inputs = torch.cat(
            [torch.cat(features, 1).clamp(min=-30) / 3, category.float(), self.hint(context)], 1
        )
        return MatchingOutput(self.matching(inputs)[:, 0] * 3, replacements)

    def _match_targets(
        self, encoding: ImageEncoding, words: Tensor, rows: Tensor, targets: Tensor
    ) -> MatchingOutput:
        prediction = self.predict_masked_words(
            encoding, gather_neighbors(words, rows)[targets], rows[targets]
        )
        return self.match_words(self.blend_prediction(prediction), self.visual_indices[words[targets]])

    def forward(self, images: Tensor, words: Tensor, rows: Tensor, targets: Tensor) -> MatchingOutput:
        """Match the visual words at `targets`. Here `mismatch` includes the prior."""
        mismatch, replacements = self._match_targets(self.encode_images(images), words, rows, targets)
        return MatchingOutput(mismatch + self.suspicion, (replacements + self.kind_mask).log_softmax(-1))

    def predict_tensors(
        self, images: Tensor, words: Tensor, rows: Tensor, targets: Tensor
    ) -> tuple[Tensor, ...]:
        """The fields of `AlignerOutput`."""
        mismatch, replacements = self(images, words, rows, targets)
        log_probs, candidates = replacements.topk(_CANDIDATE_COUNT)
        regions = self.project_images(images)[rows[targets], 1:]
        similarity = (regions @ self.embeddings[self.stem_ids[words[targets]], :, None])[..., 0]
        return mismatch.sigmoid(), candidates, log_probs.exp(), similarity.softmax(-1)

    @torch.no_grad()
    def predict_arrays(self, inputs: AlignerInput) -> AlignerOutput:
        tensors = (torch.as_tensor(array, device=self.visual_word_ids.device) for array in inputs)
        return AlignerOutput(*(tensor.cpu().numpy() for tensor in self.predict_tensors(*tensors)))

    def compute_context_free_mismatch(
        self, encoding: ImageEncoding, words: Tensor, image_indices: Tensor
    ) -> Tensor:
        """Like `MatchingOutput.mismatch`, but for any word and independent of its neighbors."""
        stems = self.stem_ids[words]
        similarity = torch.stack([values[image_indices, stems] for values in encoding[1:]], 1)
        return self.plain_matching(torch.cat([similarity, self._embed_lexicon()[words].detach()], 1))[:, 0]

    def compute_support(self, images: Tensor, words: Tensor, rows: Tensor) -> Tensor:
        """[words]: the log-odds that each word is true of its image."""
        encoding = self.encode_images(images)
        mismatch = self.compute_context_free_mismatch(encoding, words, rows)
        targets = (self.visual_indices[words] >= 0).nonzero()[:, 0]
        return -mismatch.index_put((targets,), self._match_targets(encoding, words, rows, targets).mismatch)


def gather_neighbors(words: Tensor, rows: Tensor) -> Tensor:
    """[words, 2 * context radius]: the ids on either side of each word, padded outside its sentence."""
    radius = _CONTEXT_RADIUS
    offsets = torch.tensor([*range(radius), *range(radius + 1, 2 * radius + 1)], device=words.device)
    indices = torch.arange(words.shape[0], device=words.device)[:, None] + offsets
    in_sentence = functional.pad(rows, (radius, radius), value=-1)[indices] == rows[:, None]
    return torch.where(in_sentence, functional.pad(words, (radius, radius))[indices], PADDING_ID)


def _build_mlp(input_dim: int, hidden_dim: int, output_dim: int, dropout: float = 0.0) -> nn.Sequential:
    return nn.Sequential(
        nn.Linear(input_dim, hidden_dim), nn.GELU(), nn.Dropout(dropout), nn.Linear(hidden_dim, output_dim)
    )


def _build_lookup_tables(spec: AlignerSpec) -> dict[str, np.ndarray]:
    lexicon = spec.lexicon
    words = list(lexicon.visual_words.values())
    visual_word_ids = np.array([lexicon.ids[form] for form in lexicon.visual_words])
    visual_indices = np.full(len(lexicon.entries), -1)
    visual_indices[visual_word_ids] = range(len(words))
    categories, classes, numbers = np.array(
        [(word.category, word.word_class, word.number) for word in words]
    ).T
    is_noun = np.isin(categories, ("object", "place", "person"))
    relation = np.select(
        [classes[:, None] == classes, categories[:, None] == categories, is_noun[:, None] & is_noun],
        [SAME_CLASS, SAME_KIND, OTHER_KIND],
        FORBIDDEN,
    ).astype(np.int8)
    plural, not_plural = numbers == "plural", np.isin(numbers, ("singular", "uncounted"))
    relation[np.ix_(plural, not_plural)] = relation[np.ix_(not_plural, plural)] = FORBIDDEN
    synonyms: dict[str, list[int]] = {}
    for index, word in enumerate(words):
        for concept in word.concepts:
            synonyms.setdefault(concept, []).append(index)
    for indices in synonyms.values():
        relation[np.ix_(indices, indices)] = SYNONYM
    return {
        "stem_ids": np.array([lexicon.stems[entry.stem] for entry in lexicon.entries]),
        "visual_word_ids": visual_word_ids,
        "visual_indices": visual_indices,
        "kind_ids": np.array([_CATEGORIES.index(category) for category in categories]),
        "relation": relation,
        "kind_mask": np.where(np.isin(categories, spec.kinds), 0, MASKED_LOGIT).astype(np.float32),
    }
