"""Parsing of whitespace-separated word lists."""


def parse_word_list(text: str) -> tuple[str, ...]:
    """Split at whitespace. An underscore represents a space inside a phrase."""
    return tuple(word.replace("_", " ") for word in text.split())


def parse_word_set(text: str) -> frozenset[str]:
    return frozenset(parse_word_list(text))
