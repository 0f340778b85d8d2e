"""The LanguageTool HTTP client. The only importer of language-tool-python, which is GPL-3.0."""

import re
import time
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from altrans.errors import AltransError
from altrans.rewards.languagetool.server import SharedServer

_SEPARATOR = "\n\n"
_MAX_REQUEST_CHARACTERS = 15_000
_RESTART_TIMEOUT_S = 60
_IGNORED_ISSUE_TYPES = frozenset(["style", "register", "locale-violation"])

# The server counts UTF-16 units, and the library converts offsets through state shared between threads.
# Replacing each two-unit character with a placeholder makes that conversion the identity.
_WIDE_CHARACTER = re.compile("[\ud800-\udfff\U00010000-\U0010ffff]")
_PLACEHOLDER = "\N{WHITE SMILING FACE}"

_AMERICAN = {"language": "en-US"}
# Concatenated texts are unrelated, so cross-sentence rules must be disabled.
_AMERICAN_JOINED = _AMERICAN | {"mode": "allButTextLevelOnly"}
_BRITISH_SPELLING = {"language": "en-GB", "enabledRules": "MORFOLOGIK_RULE_EN_GB", "enabledOnly": "true"}


class RuleMatch(NamedTuple):
    """A rule violation at `[start:end]` of a text."""

    start: int
    end: int
    rule: str
    replacements: tuple[str, ...]

    @property
    def is_unknown_word(self) -> bool:
        return self.rule.startswith("MORFOLOGIK_RULE")


class LanguageToolClient:
    """Checks English, accepts American and British spelling, and ignores style rules.

    Without `url`, it holds this node's shared server until `close` or process exit, and restarts the server
    if it dies. With `url`, failed requests after the first successful one are retried for a minute.
    """

    def __init__(self, url: str | None = None) -> None:
        if url is None:
            self._server: SharedServer | None = SharedServer()
            self._url = self._server.get_url()
        else:
            self._server, self._url = None, _parse_base_url(url)
        self._tool: Any = None
        self._retries = 1 if self._server else 0
        self.check_texts(["Ready."])
        self._retries = 1 if self._server else _RESTART_TIMEOUT_S

    def check_texts(self, texts: Sequence[str], *, separately: bool = False) -> list[list[RuleMatch]]:
        """Return the matches of each text, ordered by offset.

        `separately` sends one request per text. That is slower, but enables text-level rules such as initial
        capitalization and paired brackets.
        """
        if separately:
            matches = [self._check_batches([text], _AMERICAN)[0] for text in texts]
        else:
            matches = self._check_batches(texts, _AMERICAN_JOINED)
        pairs = list(zip(texts, matches, strict=True))
        words = sorted({text[m.start : m.end] for text, row in pairs for m in row if m.is_unknown_word})
        british_matches = zip(words, self._check_batches(words, _BRITISH_SPELLING), strict=True)
        british_words = {word for word, row in british_matches if not row}
        return [
            [m for m in row if not (m.is_unknown_word and text[m.start : m.end] in british_words)]
            for text, row in pairs
        ]

    def close(self) -> None:
        if self._server:
            self._server.close()

    def _check_batches(self, texts: Sequence[str], form: dict[str, str]) -> list[list[RuleMatch]]:
        results = []
        for batch in _iter_batches(texts):
            joined = _WIDE_CHARACTER.sub(_PLACEHOLDER, _SEPARATOR.join(batch))
            matches = self._send_request(joined, form, self._retries) if joined.strip() else []
            results += _split_matches(matches, batch)
        return results

    def _send_request(self, text: str, form: dict[str, str], retries: int) -> list[Any]:
        from language_tool_python.exceptions import LanguageToolError

        try:
            self._tool = self._tool or _create_tool(self._url)
            return self._tool.check(_Query(text, form))
        # The library accepts any JSON response, including one from a proxy or another service.
        except (LanguageToolError, AttributeError, KeyError, TypeError, ValueError) as error:
            if not retries:
                cause = " ".join(str(error).split())[:300]
                cause = cause if isinstance(error, LanguageToolError) else "unexpected response format"
                raise AltransError(f"LanguageTool at {self._url} failed: {cause}") from error
        if self._server:
            self._tool, self._url = None, self._server.get_url()
        else:
            self._tool = None
            time.sleep(1)
        return self._send_request(text, form, retries - 1)


class _Query(str):
    """A text with form fields attached, because the library has no parameter for them."""

    form: dict[str, str]

    def __new__(cls, text: str, form: dict[str, str]) -> "_Query":
        query = super().__new__(cls, text)
        query.form = form
        return query


def _create_tool(url: str) -> Any:
    from language_tool_python import LanguageTool

    class Tool(LanguageTool):
        def _create_params(self, text: Any) -> dict[str, str]:
            return {"text": str(text), **text.form}

    is_loopback = urlsplit(url).hostname in ("127.0.0.1", "localhost")
    return Tool("en-US", remote_server=url, proxies={"http": "", "https": ""} if is_loopback else None)


def _parse_base_url(url: str) -> str:
    if not re.match(r"https?://[^/]", url):
        raise AltransError(f"the LanguageTool url must have the form http://127.0.0.1:8081, got '{url}'")
    return re.sub(r"(/v2(/check)?)?/*$", "", url, count=1) + "/"


def _iter_batches(texts: Sequence[str]) -> Iterator[list[str]]:
    batch: list[str] = []
    size = 0
    for text in texts:
        if batch and size + len(text) > _MAX_REQUEST_CHARACTERS:
            yield batch
            batch, size = [], 0
        batch.append(text)
        size += len(text) + len(_SEPARATOR)
    if batch:
        yield batch


def _split_matches(matches: Sequence[Any], texts: Sequence[str]) -> list[list[RuleMatch]]:
    """Convert matches in the concatenated text to matches in each of `texts`."""
    starts = [0, *accumulate(len(text) + len(_SEPARATOR) for text in texts[:-1])]
    results: list[list[RuleMatch]] = [[] for _ in texts]
    for match in sorted(matches, key=lambda match: match.offset):
        index = bisect_right(starts, match.offset) - 1
        start = match.offset - starts[index]
        end = start + match.error_length
        if end <= len(texts[index]) and match.rule_issue_type not in _IGNORED_ISSUE_TYPES:
            replacements = tuple(text for text in match.replacements if _PLACEHOLDER not in text)
            results[index].append(RuleMatch(start, end, match.rule_id, replacements))
    return results
