"""The LanguageTool HTTP API, for its editor plug-ins. Each edit type is presented as a rule."""

import asyncio
import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from typing import Annotated, Any, NamedTuple

from fastapi import APIRouter, Form, HTTPException, Query, Request
from fastapi.responses import PlainTextResponse
from pydantic import BaseModel, ConfigDict, ValidationError
from pydantic.alias_generators import to_camel

from altrans.checker.checker import Correction
from altrans.checker.explanations import KINDS
from altrans.checker.server.annotated_text import AnnotatedText, Annotation, count_utf16_units
from altrans.checker.server.auth import Bearer, check_key
from altrans.checker.server.batching import RequestBatcher
from altrans.checker.server.config import ServerConfig
from altrans.text.dictionary import is_in_dictionary
from altrans.text.sentences import split_sentences


class _Category(NamedTuple):
    id: str
    name: str
    issue_type: str


_CATEGORIES = defaultdict(
    lambda: _Category("GRAMMAR", "Grammar", "grammar"),
    spelling=_Category("TYPOS", "Possible Typo", "misspelling"),
    capitals=_Category("CASING", "Capitalization", "typographical"),
    punctuation=_Category("PUNCTUATION", "Punctuation", "typographical"),
    apostrophe=_Category("PUNCTUATION", "Punctuation", "typographical"),
)
_LANGUAGES = {
    "en": "English",
    "en-US": "English (US)",
    "en-GB": "English (GB)",
    "en-AU": "English (Australian)",
    "en-CA": "English (Canadian)",
    "en-NZ": "English (New Zealand)",
    "en-ZA": "English (South African)",
}
_SOFTWARE = {"name": "altrans", "apiVersion": 1, "premium": False, "status": ""}
_SPELLING_RULE_PREFIX = "MORFOLOGIK_RULE_"
"""Clients apply the user's dictionary only to rule ids of LanguageTool's own spell checkers."""

_MAX_SENTENCE_CONTEXT = 500
"""Every match repeats its sentence, so an unpunctuated text would otherwise give a quadratic response."""

_CONTEXT_LENGTH = 40
_ASTRAL_CHARACTER = re.compile("[\U00010000-\U0010ffff]")
"""A match's context starts after the last one, because clients disagree on how it counts in `context.offset`."""


class _AnnotatedData(BaseModel):
    annotation: list[Annotation] | None = None
    text: str | None = None


class CheckRequest(BaseModel):
    """LanguageTool's other parameters are accepted and ignored."""

    model_config = ConfigDict(alias_generator=to_camel)

    text: str = ""
    data: str | None = None
    language: str = "auto"
    disabled_rules: str = ""
    disabled_categories: str = ""
    enabled_rules: str = ""
    enabled_categories: str = ""
    enabled_only: bool = False
    mode: str = "all"
    api_key: str = ""

    def parse_document(self, has_text: bool) -> AnnotatedText:
        """`has_text` distinguishes an empty `text` parameter from a missing one."""
        if not self.data and not has_text:
            raise HTTPException(400, "the form has neither a 'text' nor a 'data' parameter")
        try:
            data = (
                _AnnotatedData.model_validate_json(self.data) if self.data else _AnnotatedData(text=self.text)
            )
        except ValidationError:
            data = _AnnotatedData()
        if data.annotation is None and data.text is None:
            raise HTTPException(400, "data must be JSON with an 'annotation' list or a 'text' string")
        return AnnotatedText(data.annotation or [Annotation(text=data.text or "")])

    def is_enabled(self, kind: str) -> bool:
        rule_id, category_id = kind.upper(), _CATEGORIES[kind].id
        if rule_id in _parse_ids(self.disabled_rules):
            return False
        if rule_id in _parse_ids(self.enabled_rules):
            return True
        if category_id in _parse_ids(self.disabled_categories):
            return False
        return not self.enabled_only or category_id in _parse_ids(self.enabled_categories)


def create_languagetool_router(batcher: RequestBatcher, config: ServerConfig) -> APIRouter:
    router = APIRouter(prefix="/v2", tags=["LanguageTool"])

    @router.get("/languages")
    async def list_languages() -> list[dict[str, str]]:
        return [{"name": name, "code": "en", "longCode": code} for code, name in _LANGUAGES.items()]

    @router.get("/maxtextlength", response_class=PlainTextResponse)
    @router.post("/maxtextlength", response_class=PlainTextResponse)
    async def get_max_text_length() -> str:
        return str(config.max_characters)

    @router.get("/configinfo")
    @router.post("/configinfo")
    async def get_config_info(request: Request) -> dict[str, Any]:
        """The rules and the length limit. LibreOffice's LanguageTool extension checks nothing without them."""
        parameters = await _read_parameters(request)
        language_code = _resolve_language(str(parameters.get("language", "auto")))
        return {
            "software": _SOFTWARE,
            "parameter": {"maxTextLength": config.max_characters},
            "rules": [_describe_rule(kind, language_code) for kind in KINDS],
        }

    @router.post("/check")
    async def check_form(
        form: Annotated[CheckRequest, Form()], bearer: Bearer, request: Request
    ) -> dict[str, Any]:
        """Check `text`, or the annotated text in `data`. Offsets count UTF-16 code units."""
        check_key(config, bearer, form.api_key)
        language_code = _resolve_language(form.language)
        document = form.parse_document(has_text="text" in await _read_parameters(request))
        # Some clients send a second request for text-level rules, of which there are none.
        version, result = await batcher.correct_text("" if form.mode == "textLevelOnly" else document.text)
        edits = [_classify_unknown_word(document.text, edit) for edit in result.edits]
        edits = [edit for edit in edits if form.is_enabled(edit.kind)]
        language = {"name": _LANGUAGES[language_code], "code": language_code}
        return {
            "software": _SOFTWARE | {"version": version},
            "warnings": {"incompleteResults": False},
            "language": language | {"detectedLanguage": language},
            "matches": await asyncio.to_thread(create_matches, document, edits, language_code),
        }

    @router.get("/check")
    async def check_query(
        query: Annotated[CheckRequest, Query()], bearer: Bearer, request: Request
    ) -> dict[str, Any]:
        """The same check by GET. Proxies log URLs, so prefer POST."""
        return await check_form(query, bearer, request)

    return router


async def _read_parameters(request: Request) -> Mapping[str, object]:
    return request.query_params if request.method == "GET" else await request.form()


def _classify_unknown_word(text: str, edit: Correction) -> Correction:
    """Any edit of an unknown word counts as spelling, so that the user's dictionary also stops "numpy" -> "Numpy"."""
    word = text[edit.start : edit.end]
    return replace(edit, kind="spelling") if word.isalpha() and not is_in_dictionary(word) else edit


def create_matches(
    document: AnnotatedText, edits: list[Correction], language_code: str
) -> list[dict[str, Any]]:
    text, sentences = document.text, split_sentences(document.text)
    matches = []
    for offset, edit in document.locate_edits(edits):
        start, end = sentences[bisect_right(sentences, edit.start, lo=1, key=lambda span: span[0]) - 1]
        start, end = (
            max(start, edit.start - _MAX_SENTENCE_CONTEXT),
            min(end, edit.end + _MAX_SENTENCE_CONTEXT),
        )
        matches.append(
            _create_match(text, edit, language_code) | {"offset": offset, "sentence": text[start:end]}
        )
    return matches


def _create_match(text: str, edit: Correction, language_code: str) -> dict[str, Any]:
    category, original = _CATEGORIES[edit.kind], text[edit.start : edit.end]
    prefix = _ASTRAL_CHARACTER.split(text[max(edit.start - _CONTEXT_LENGTH, 0) : edit.start])[-1]
    context, length = prefix + text[edit.start : edit.end + _CONTEXT_LENGTH], count_utf16_units(original)
    return {
        "message": edit.explanation,
        "shortMessage": KINDS[edit.kind],
        "replacements": [{"value": value} for value in (edit.replacement, *edit.alternatives)],
        "length": length,
        "context": {"text": context.replace("\n", " "), "offset": len(prefix), "length": length},
        "type": {"typeName": "Other"},
        "rule": {
            "id": _get_rule_id(edit.kind, language_code),
            "description": KINDS[edit.kind],
            "issueType": category.issue_type,
            "category": {"id": category.id, "name": category.name},
        },
        "ignoreForIncompleteSentence": False,
        "contextForSureMatch": 0,
    }


def _describe_rule(kind: str, language_code: str) -> dict[str, str]:
    category = _CATEGORIES[kind]
    return {
        "ruleId": _get_rule_id(kind, language_code),
        "description": KINDS[kind],
        "categoryId": category.id,
        "categoryName": category.name,
        "locQualityIssueType": category.issue_type,
    } | ({"isDictionaryBasedSpellingRule": "yes"} if kind == "spelling" else {})


def _get_rule_id(kind: str, language_code: str) -> str:
    return (_SPELLING_RULE_PREFIX + language_code.replace("-", "_") if kind == "spelling" else kind).upper()


def _parse_ids(comma_separated: str) -> set[str]:
    """The spelling rule of any English variant maps to SPELLING."""
    ids = map(str.strip, comma_separated.split(","))
    return {"SPELLING" if name.startswith(f"{_SPELLING_RULE_PREFIX}EN") else name for name in ids}


def _resolve_language(code: str) -> str:
    codes = {"auto": "en-US"} | {supported.lower(): supported for supported in _LANGUAGES}
    if code.lower() not in codes:
        raise HTTPException(400, f"language must be one of {', '.join(['auto', *_LANGUAGES])}")
    return codes[code.lower()]
