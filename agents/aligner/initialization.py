"""Initializes an aligner's frozen buffers: word embeddings, and the projection of image features into their space."""

import torch
from torch import Tensor
from torch.nn import functional

from altrans.models.aligner.lexicon import Lexicon
from altrans.models.aligner.network import Aligner
from altrans.text.actions import choose_article


def build_prompt(stem: str, lexicon: Lexicon) -> str:
    """A caption template, since a text encoder trained on captions embeds a word best inside one."""
    word = lexicon.visual_words.get(stem)
    if word and word.category == "colour":
        return f"a photo of something {stem}"
    if word and word.category == "count":
        return f"a photo of {stem} things"
    if word and word.number in ("singular", "either"):
        return f"a photo of {choose_article(stem)} {stem}"
    return f"a photo of {stem}"


@torch.no_grad()
def initialize_embedding_space(aligner: Aligner, words: Tensor, images: Tensor, *, shared: bool) -> None:
    """`words` embeds every stem, and `images` is a sample of features. `shared` means they are already in one space."""
    words = functional.normalize(words)
    aligner.word_centre.copy_(words.mean(0))
    aligner.word_basis.copy_(_compute_principal_components(words - words.mean(0), aligner.spec.size))
    set_word_embeddings(aligner, words)
    aligner.picture_centres.copy_(torch.stack([images[:, 0].mean(0), images[:, 1:].mean((0, 1))]))
    centered = images[:, 0] - aligner.picture_centres[0]
    rows = (images - images.mean(0)).flatten(0, 1)
    basis = aligner.word_basis if shared else _compute_principal_components(rows, aligner.spec.size)
    std = (centered @ basis @ aligner.embeddings.T).std() if shared else (rows @ basis).std()
    aligner.picture_basis.copy_(basis / std.clamp(min=1e-3))
    aligner.picture_skip.fill_(shared)


@torch.no_grad()
def set_word_embeddings(aligner: Aligner, words: Tensor) -> None:
    """Set the embeddings of the lexicon's last `len(words)` stems."""
    centered = functional.normalize(words) - aligner.word_centre
    aligner.embeddings[-len(words) :] = functional.normalize(centered @ aligner.word_basis)


def _compute_principal_components(centered: Tensor, count: int) -> Tensor:  # [width, count]
    return torch.linalg.eigh(centered.T @ centered).eigenvectors.flip(1)[:, :count]
