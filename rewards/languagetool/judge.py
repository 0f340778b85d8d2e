"""LanguageTool as a grammar judge."""

from collections.abc import Sequence
from itertools import batched
from typing import ClassVar

from cachetools import LRUCache

from altrans.caching import lookup_batch
from altrans.data.licenses import License
from altrans.rewards.judge import Revision
from altrans.rewards.languagetool.client import LanguageToolClient, RuleMatch

_MAX_SCORE = 3
_CACHE_SIZE = 50_000


class LanguageToolJudge:
    """The decrease in the number of LanguageTool matches from the draft to the revision. In [-3, 3].

    Most edits trigger no rule, so it is not sufficient as the only grammar judge. `url` is a running server;
    by default the processes of each node share a local server, which requires Java.
    """

    terms: ClassVar[License] = "commercial"

    def __init__(self, url: str | None = None) -> None:
        self._client = LanguageToolClient(url)
        self._cache: LRUCache[str, int] = LRUCache(_CACHE_SIZE)

    def __call__(self, revisions: Sequence[Revision]) -> list[float]:
        texts = [text for revision in revisions for text in (revision.text, revision.draft)]
        counts = batched(lookup_batch(self._cache, texts, self._count_matches), 2)
        return [float(max(-_MAX_SCORE, min(_MAX_SCORE, before - after))) for after, before in counts]

    def close(self) -> None:
        self._client.close()

    def _count_matches(self, texts: list[str]) -> list[int]:
        results = zip(texts, self._client.check_texts(texts), strict=True)
        return [sum(not _is_name(text, match) for match in matches) for text, matches in results]


def _is_name(text: str, match: RuleMatch) -> bool:
    """The spell checker flags names; replacing one by a dictionary word must not be rewarded."""
    return (
        match.is_unknown_word and text[match.start].isupper() and any(map(str.isalnum, text[: match.start]))
    )
