"""The warm start: supervised training on corrections."""
