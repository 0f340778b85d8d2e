"""Reading JSON, Parquet and Arrow files as rows, and flattening the layouts that nest their rows."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from altrans.data.readers.context import NumberedRow, Row
from altrans.data.readers.tables.columns import get_column_role
from altrans.data.readers.text_io import get_format_suffix, read_json_values
from altrans.data.sources import Columns
from altrans.data.splits import infer_split
from altrans.errors import AltransError

_BATCH_ROWS = 256
_CONTAINER_KEYS = ("data", "rows", "examples", "instances", "records", "items", "pairs")
_CHAT_KEYS = ("prompt", "messages", "conversation", "conversations", "chosen", "completion")
_USER_ROLES = ("user", "human")
_ASSISTANT_ROLES = ("assistant", "gpt", "model", "bot")


def read_objects(path: Path) -> Iterator[tuple[int, Any]]:
    """Yield values with their line numbers or, for Parquet and Arrow, their row numbers."""
    is_columnar = get_format_suffix(path) in (".parquet", ".arrow")
    return enumerate(_read_arrow_rows(path), 1) if is_columnar else read_json_values(path)


def _read_arrow_rows(path: Path) -> Iterator[Row]:
    import pyarrow as pa
    import pyarrow.parquet

    try:
        with path.open("rb") as file:
            is_ipc_file = file.read(6) == b"ARROW1"
            file.seek(0)
            if get_format_suffix(path) == ".parquet":
                batches = pyarrow.parquet.ParquetFile(file).iter_batches(_BATCH_ROWS, use_threads=False)
            elif is_ipc_file:
                reader = pa.ipc.open_file(file)
                batches = map(reader.get_batch, range(reader.num_record_batches))
            else:
                batches = pa.ipc.open_stream(file)
            for batch in batches:
                yield from batch.to_pylist()
    except (pa.ArrowException, OSError, ValueError, RecursionError) as error:
        raise AltransError(f"{path}: cannot be read: {str(error).strip().splitlines()[0]}") from None


def unnest_objects(path: Path, values: Iterable[tuple[int, Any]], columns: Columns) -> Iterator[NumberedRow]:
    for line, value in values:
        for row in _unnest_value(value, f"{path}:{line}", columns):
            yield line, row


def _unnest_value(value: Any, origin: str, columns: Columns) -> Iterator[Row]:
    if not isinstance(value, dict):
        raise AltransError(f"{origin}: expected a JSON object, got {value!r:.40}")
    roles = set(map(get_column_role, value)) | {role for role, name in columns if name in value}
    if "correction" not in roles and (messages := _get_messages(value)):
        metadata = {key: item for key, item in value.items() if key not in _CHAT_KEYS and not _is_draft(key)}
        yield from (metadata | turn for turn in _pair_messages(messages, origin))
    elif (rows := _transpose_columns(value)) is not None:
        yield from rows
    elif containers := _find_containers(value, columns):
        for key in containers:
            label = {} if key in _CONTAINER_KEYS else {"split": key}
            yield from (
                label | dict(row) for item in value[key] for row in _unnest_value(item, origin, columns)
            )
    elif "draft" in roles:
        yield value
    else:  # As in {"id": 1, "translation": {"src": ..., "tgt": ...}}.
        nested = (
            k
            for k, v in value.items()
            if isinstance(v, dict) and (columns.draft in v or any(map(_is_draft, v)))
        )
        nested_key = next(nested, None)
        yield {key: item for key, item in value.items() if key != nested_key} | value.get(nested_key, {})


def _is_draft(key: str) -> bool:
    return get_column_role(key) == "draft"


def _find_containers(value: Row, columns: Columns) -> list[str]:
    """Return the keys of a wrapper object's row lists. A wrapper can have metadata, but no text of its own."""
    if any(" " in str(item) for key, item in value.items() if key == columns.draft or _is_draft(key)):
        return []
    keys = (
        key for key, item in value.items() if isinstance(item, list) and item and isinstance(item[0], dict)
    )
    return [key for key in keys if key in _CONTAINER_KEYS or infer_split(key)]


def _transpose_columns(value: Row) -> list[Row] | None:
    """Return the rows of a column-oriented table, as pandas and Hugging Face write one, or else None."""
    columns = list(value.values())
    if isinstance(headers := value.get("columns"), list) and isinstance(data := value.get("data"), list):
        return [dict(zip(map(str, headers), row, strict=False)) for row in data if isinstance(row, list)]
    if columns and all(isinstance(column, dict) and all(map(str.isdecimal, column)) for column in columns):
        return [{header: column.get(index) for header, column in value.items()} for index in columns[0]]
    # Two lists can also be an essay's paragraphs and its annotators' corrections, and COCO has lists of objects.
    is_scalar = all(isinstance(c, list) and c and not isinstance(c[0], dict) for c in columns)
    if len(columns) > 2 and is_scalar and len(set(map(len, columns))) == 1:
        return [dict(zip(value, row, strict=True)) for row in zip(*columns, strict=True)]
    return None


def _get_messages(value: Row) -> list[Row]:
    """Collect the messages of the OpenAI, ShareGPT and TRL chat formats."""
    items = (item for key in _CHAT_KEYS if isinstance(value.get(key), list) for item in value[key])
    return [item for item in items if isinstance(item, dict) and ("role" in item or "from" in item)]


def _pair_messages(messages: Iterable[Row], origin: str) -> list[dict[str, Any]]:
    """Each user message is a draft, and the assistant's reply is its correction."""
    turns, draft = [], None
    for message in messages:
        role = str(message.get("role", message.get("from"))).lower()
        content = message.get("content", message.get("value", message.get("text")))
        if isinstance(content, list):
            content = "\n".join(
                str(part.get("text") or "") if isinstance(part, dict) else str(part) for part in content
            )
        if role in _USER_ROLES:
            draft = content
        elif role in _ASSISTANT_ROLES and draft is not None:
            turns.append({"draft": draft, "correction": content})
            draft = None
    if not turns:
        raise AltransError(f"{origin}: the conversation has no user message with an assistant's reply")
    return turns
