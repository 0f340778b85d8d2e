"""Log-probabilities of token sequences under a masked or causal language model."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import batched
from typing import Any, ClassVar, NamedTuple, override

import numpy as np
import torch
from transformers import AutoModelForCausalLM, AutoModelForMaskedLM
from transformers.activations import NewGELUActivation

from altrans.models.device import scale_batch_size, select_device, select_dtype
from altrans.models.language.edit_context import TokenIds, pad_token_ids
from altrans.models.pretrained import load_frozen_model, load_tokenizer
from altrans.text.features import bucket_by_length

_BATCH_TOKENS = 1024
_MAX_TREE_TOKENS = 224
"""Attention spans a whole prefix tree, so a larger tree costs more per token."""


class ScoringQuery(NamedTuple):
    """Requests the log-probability of `middle` between `before` and `after`."""

    before: TokenIds
    middle: TokenIds
    after: TokenIds = ()


class _ScoringBatch(NamedTuple):
    inputs: dict[str, np.ndarray]
    targets: list[tuple[int, int, int, int]]
    """A query's index, a row and a column of the inputs, and the token id to score at that position."""


class LanguageModel(ABC):
    _auto_class: ClassVar[Any]

    def __init__(self, name: str) -> None:
        self._device = select_device()
        self.tokenizer = load_tokenizer(name)
        self._model = load_frozen_model(
            self._auto_class, name, select_dtype(self._device), device=self._device
        )
        self._model.config.use_cache = False
        for path, module in list(self._model.named_modules()):
            if isinstance(module, NewGELUActivation):  # GPT-2 computes the same function with eight kernels.
                self._model.set_submodule(path, torch.nn.GELU("tanh"))
        self.parameter_count: int = self._model.num_parameters()
        self._scored_positions = torch.empty(0)
        self._model.base_model.register_forward_hook(self._select_scored_positions)

    @torch.no_grad()
    def compute_log_probs(self, queries: Sequence[ScoringQuery]) -> list[float]:
        """A query with no token to predict scores 0. The results are copied to the host once per call."""
        totals = torch.zeros(len(queries), device=self._device)
        for inputs, targets in self._iter_batches(queries):
            query_indices, rows, columns, token_ids = np.array(targets).T
            positions, inverse = np.unique(rows * inputs["input_ids"].shape[1] + columns, return_inverse=True)
            self._scored_positions = self._to_device(positions)
            logits = self._model(**{name: self._to_device(array) for name, array in inputs.items()}).logits
            log_probs = logits[0].log_softmax(-1, dtype=torch.float32)  # [positions, vocabulary]
            scores = log_probs[self._to_device(inverse), self._to_device(token_ids)]
            totals.index_add_(0, self._to_device(query_indices), scores)
        return totals.tolist()

    @abstractmethod
    def _iter_batches(self, queries: Sequence[ScoringQuery]) -> Iterator[_ScoringBatch]: ...

    def _select_scored_positions(self, _module: Any, _inputs: Any, output: Any) -> None:
        """The vocabulary head costs half as much as the transformer, so it runs only on the scored positions."""
        output.last_hidden_state = output.last_hidden_state.flatten(0, 1)[self._scored_positions][None]

    def _to_device(self, array: np.ndarray) -> torch.Tensor:
        tensor = torch.from_numpy(array).to(self._device, non_blocking=True)
        if not tensor.is_floating_point():
            return tensor
        dtype = self._model.dtype  # An additive mask's minimum must stay finite in the model's dtype.
        return tensor.clamp(min=torch.finfo(dtype).min).to(dtype)


class MaskedModel(LanguageModel):
    """Scores `middle` with all its tokens masked. Middles of equal length in one context share an input row."""

    _auto_class = AutoModelForMaskedLM

    @override
    def _iter_batches(self, queries: Sequence[ScoringQuery]) -> Iterator[_ScoringBatch]:
        tokenizer = self.tokenizer
        cls_id, mask_id, sep_id = tokenizer.cls_token_id, tokenizer.mask_token_id, tokenizer.sep_token_id
        queries_by_sequence = defaultdict(list)
        for index, (before, middle, after) in enumerate(queries):
            if middle:
                queries_by_sequence[cls_id, *before, *[mask_id] * len(middle), *after, sep_id].append(index)
        sequences = list(queries_by_sequence)
        for bucket in bucket_by_length(
            list(map(len, sequences)), scale_batch_size(_BATCH_TOKENS, self._device)
        ):
            padded = pad_token_ids([sequences[index] for index in bucket], -1)
            inputs = {
                "input_ids": np.where(padded < 0, tokenizer.pad_token_id, padded),
                "attention_mask": (padded >= 0).astype(np.int64),
            }
            targets = [
                (index, row, column, token_id)
                for row, sequence_index in enumerate(bucket)
                for index in queries_by_sequence[sequences[sequence_index]]
                for column, token_id in enumerate(queries[index].middle, len(queries[index].before) + 1)
            ]
            yield _ScoringBatch(inputs, targets)


class _PrefixTree:
    """Token sequences with each common prefix stored once."""

    def __init__(self) -> None:
        self.nodes: dict[tuple[int, int], int] = {}
        """Each node's index, by its parent's index and its own token id."""

        self.targets: list[tuple[int, int, int]] = []
        """A query's index, a node, and the token id to score after that node."""

    def add_query(self, query_index: int, prefix: TokenIds, continuation: TokenIds) -> None:
        token_ids, node = (*prefix, *continuation), -1
        for next_position, token_id in enumerate(token_ids[:-1], 1):
            node = self.nodes.setdefault((node, token_id), len(self.nodes))
            if next_position >= len(prefix):
                self.targets.append((query_index, node, token_ids[next_position]))

    def build_ancestor_mask(self, size: int) -> np.ndarray:
        """[size, size]: whether the column is the row's node or one of its ancestors. Extra rows are padding."""
        mask = np.eye(size, dtype=bool)
        for (parent, _), node in self.nodes.items():
            if parent >= 0:
                mask[node] |= mask[parent]
        return mask


class CausalModel(LanguageModel):
    """Scores `middle` and `after`. Queries with a common prefix share its computation."""

    _auto_class = AutoModelForCausalLM

    @override
    def _iter_batches(self, queries: Sequence[ScoringQuery]) -> Iterator[_ScoringBatch]:
        bos_id = self.tokenizer.convert_tokens_to_ids(self.tokenizer.bos_token or self.tokenizer.eos_token)
        all_trees = [_PrefixTree()]
        for index in sorted(range(len(queries)), key=lambda index: sum(queries[index], ())):
            before, middle, after = queries[index]
            if len(all_trees[-1].nodes) > _MAX_TREE_TOKENS:
                all_trees.append(_PrefixTree())
            all_trees[-1].add_query(index, (bos_id, *before), (*middle, *after))
        for trees in batched((tree for tree in all_trees if tree.targets), scale_batch_size(1, self._device)):
            token_ids = pad_token_ids([[token_id for _, token_id in tree.nodes] for tree in trees], bos_id)
            mask = np.stack([tree.build_ancestor_mask(token_ids.shape[1]) for tree in trees])
            inputs = {
                "input_ids": token_ids,
                "position_ids": mask.sum(-1) - 1,
                "attention_mask": np.where(mask[:, None], np.float32(0), np.float32(-np.inf)),
            }
            targets = [
                (index, row, node, token_id)
                for row, tree in enumerate(trees)
                for index, node, token_id in tree.targets
            ]
            yield _ScoringBatch(inputs, targets)
