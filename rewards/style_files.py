"""Reading style rules from a table, a YAML file, Vale rules or the config itself."""

import logging
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import yaml

from altrans.data.readers.tables.columns import normalize_header
from altrans.data.readers.tables.rows import read_tables
from altrans.errors import AltransError
from altrans.files import decode_text
from altrans.settings import validate_settings
from altrans.text.style import StyleRule
from altrans.text.word_lists import parse_word_list

logger = logging.getLogger(__name__)

_YAML_SUFFIXES = (".yml", ".yaml")
_HEADERS = {
    "pattern": "pattern patterns find avoid instead_of don_t_use do_not_use from old term",
    "replacement": "replacement replacements replace replace_with use use_instead prefer preferred to new suggestion",
    "message": "message messages explanation reason why note notes comment",
    "regex": "regex regexp is_regex regular_expression",
    "case_sensitive": "case_sensitive match_case",
}
_FIELD_BY_HEADER = {header: field for field, headers in _HEADERS.items() for header in headers.split()}
_POSITIONAL_FIELDS = parse_word_list("pattern replacement message")
_VALE_SCOPES = ("text", "sentence", "paragraph", "summary")


def read_style_rules(source: Any) -> list[StyleRule]:
    """`source` is a path, a list of rules, or a mapping from pattern to replacement."""
    if not isinstance(source, str | Path):
        rules = list(_parse_entries(source, "rules"))
    elif (path := Path(source)).is_dir():
        rules = list(_read_vale_style(path))
    elif not path.exists():
        raise AltransError(f"rules={source} does not exist")
    else:
        rules = list(_read_yaml(path) if path.suffix.lower() in _YAML_SUFFIXES else _read_table(path))
    if not rules:
        raise AltransError(f"rules={source} has no usable rule")
    return rules


def _create_rule(fields: Any, origin: str) -> StyleRule:
    try:
        return validate_settings(StyleRule, fields)
    except AltransError as error:
        raise AltransError(f"{origin}: {error}") from None


def _read_table(path: Path) -> Iterator[StyleRule]:
    for table in read_tables(str(path), path, _FIELD_BY_HEADER):
        for line, row in table.rows:
            cells = {_FIELD_BY_HEADER.get(normalize_header(header)): cell for header, cell in row.items()}
            if "pattern" not in cells or (len(row) > 1 and "replacement" not in cells and None in cells):
                raise AltransError(
                    f"{table.name}: expected a header row with {', '.join(_POSITIONAL_FIELDS)}; got {', '.join(row)}"
                )
            fields = {name: cell for name, cell in cells.items() if name and (cell or name == "replacement")}
            yield _create_rule(fields, f"{table.name}:{line}")


def _read_yaml(path: Path) -> Iterator[StyleRule]:
    try:  # BaseLoader keeps every scalar a string, so that the words "no" and "on" are not booleans.
        content = yaml.load(decode_text(path.read_bytes(), path), yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        raise AltransError(f"{path} is not valid YAML: {error}") from None
    if isinstance(content, dict) and "extends" in content:
        return _parse_vale_rule(content, str(path))
    is_nested = isinstance(content, dict) and isinstance(content.get("rules"), list | dict)
    return _parse_entries(content["rules"] if is_nested else content, str(path))


def _parse_entries(entries: Any, origin: str) -> Iterator[StyleRule]:
    if isinstance(entries, Mapping):
        entries = [{"pattern": pattern, "replacement": new} for pattern, new in entries.items()]
    if not isinstance(entries, list | tuple):
        raise AltransError(f"{origin}: expected a list of rules or a mapping, got {entries!r}")
    for number, entry in enumerate(entries, start=1):
        fields = (
            dict(zip(_POSITIONAL_FIELDS, entry, strict=False)) if isinstance(entry, list | tuple) else entry
        )
        yield _create_rule(fields, f"{origin}, rule {number}")


def _read_vale_style(directory: Path) -> Iterator[StyleRule]:
    """A published style has many rule types that edit nothing, so unusable files are skipped with a warning."""
    for path in sorted(path for path in directory.rglob("*") if path.suffix in _YAML_SUFFIXES):
        try:
            yield from list(_read_yaml(path))
        except AltransError as error:
            logger.warning("skipping %s", error)


def _parse_vale_rule(rule: dict[str, Any], origin: str) -> Iterator[StyleRule]:
    """See https://vale.sh/docs/checks/substitution and /existence."""
    if rule["extends"] not in ("substitution", "existence"):
        raise AltransError(f"{origin}: extends={rule['extends']} is not substitution or existence")
    scopes = rule.get("scope", "text")
    if not any(
        s in _VALE_SCOPES or s.startswith("~") for s in ([scopes] if isinstance(scopes, str) else scopes)
    ):
        raise AltransError(f"{origin}: scope={scopes} does not apply to plain sentences")
    message, prefix = rule.get("message", ""), "".join(rule.get("raw", ()))
    pairs: list[tuple[str, str | None]]
    if rule["extends"] == "substitution":
        swap = rule.get("swap", {})
        items = [item for entry in ([swap] if isinstance(swap, dict) else swap) for item in entry.items()]
        pairs = [(pattern, re.split(r"(?<!\\)\|", new)[0]) for pattern, new in items]
        message = message.replace("%s", "{new}", 1).replace("%[1]s", "{new}").replace("%[2]s", "{old}")
    else:
        action = rule.get("action", {}).get("name")
        deletes = action == "remove" or (
            not action and re.search(r"remov|omit|delet", message, re.IGNORECASE)
        )
        pairs = [(token, "" if deletes else None) for token in rule.get("tokens") or [""]]
    is_word = rule.get("nonword") != "true"
    for token, replacement in pairs:
        pattern = token.removeprefix("(?i)")
        is_literal = is_word and not prefix and re.fullmatch(r"\w(?:[\w '’-]*\w)?", pattern) is not None
        if not is_literal:
            pattern = prefix.removeprefix("(?i)") + (
                rf"\b(?:{pattern})\b" if is_word and pattern else pattern
            )
        fields = {
            "pattern": pattern,
            "replacement": replacement,
            "message": message.replace("%s", "{old}"),
            "regex": not is_literal,
            "case_sensitive": rule.get("ignorecase") != "true" and not (prefix + token).startswith("(?i)"),
            "exceptions": rule.get("exceptions", ()),
        }
        yield _create_rule(fields, origin)
