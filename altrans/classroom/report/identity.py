"""Identity resolution: which submissions belong to the same student. Ambiguous cases are never merged."""

import itertools
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from altrans.classroom.store import normalize_writer_name

_MIN_RECURRING_NAMES = 3
"""A smaller overlap between tables, or between a column's values, can be a coincidence of namesakes."""

_MAX_LOCAL_ID_LENGTH = 3
"""An id this short may be a roll number, which is unique only within its class."""

_MAX_NAME_VARIANTS = 8
"""An identifier with more names is shared, such as the address of a teacher who entered every row."""

_SOURCE_ATTRIBUTE = "file or sheet"


@dataclass(frozen=True, slots=True)
class Identity:
    """What one table row or file path says about its student. Missing values are empty."""

    name: str = ""
    email: str = ""
    student_id: str = ""
    groups: Mapping[str, str] = field(default_factory=dict)
    """Columns that describe the student, such as the class."""

    unknown_columns: Mapping[str, str] = field(default_factory=dict)
    """Columns that may describe either the student or the essay."""

    source: str = ""
    """The row's table. Different tables may be different classes."""

    row_key: Hashable = None
    """Groups the essays of a row that has no name, email or id."""

    @property
    def name_key(self) -> str:
        return normalize_writer_name(self.name)

    @property
    def identifier(self) -> str:
        return self.student_id or self.email

    @property
    def attributes(self) -> dict[str, str]:
        attributes = {**self.unknown_columns, **self.groups, _SOURCE_ATTRIBUTE: self.source}
        return {column: value for column, value in attributes.items() if value}


@dataclass(frozen=True, slots=True)
class _Student:
    identifier: tuple[str, ...] = ()
    name: str = ""
    qualifiers: tuple[str, ...] = ()
    row_key: Hashable = None


def resolve_students(identities: Sequence[Identity]) -> tuple[list[str], list[str]]:
    """Return each identity's student name, unique per student, and the names that were split on a doubt."""
    identities = _drop_essay_level_columns(_merge_sources(identities))
    students = _group_by_identifier(identities)
    indices_by_name = defaultdict(list)
    for index, identity in enumerate(identities):
        indices_by_name[identity.name_key].append(index)
    ambiguous_names = []
    for name, indices in indices_by_name.items():
        columns = _find_conflicting_columns(identities[index].attributes for index in indices) if name else []
        identified = {students[index] for index in indices if index in students}
        # A full name without an identifier joins the one student who has it; a first name is too weak.
        can_join = len(identified) == 1 and not columns and " " in name
        for index in (unidentified := [index for index in indices if index not in students]):
            attributes = identities[index].attributes
            qualifiers = tuple(normalize_writer_name(attributes.get(column, "")) for column in columns)
            students[index] = (
                next(iter(identified))
                if can_join
                else _Student((), name, qualifiers, None if name else identities[index].row_key)
            )
        if name and unidentified and len({students[index] for index in indices}) > 1:
            ambiguous_names.append(identities[indices[0]].name)
    return _assign_names(identities, [students[i] for i in range(len(identities))]), ambiguous_names


def _merge_sources(identities: Sequence[Identity]) -> list[Identity]:
    """Give one `source` to tables that share most of their names, since they are one class."""
    rosters = defaultdict(set)
    for identity in identities:
        if identity.source and identity.name and not identity.name.isdecimal():
            rosters[identity.source].add(identity.name_key)
    canonical = {source: source for source in rosters}
    for first, second in itertools.combinations(rosters, 2):
        if _is_majority(
            len(rosters[first] & rosters[second]), min(len(rosters[first]), len(rosters[second]))
        ):
            canonical[second] = canonical[first]
    return [replace(i, source=canonical.get(i.source, i.source)) for i in identities]


def _drop_essay_level_columns(identities: Sequence[Identity]) -> list[Identity]:
    """An unknown column that varies between the rows of most names describes essays, not students."""
    rows_by_name = defaultdict(list)
    for identity in identities:
        if identity.name and identity.unknown_columns:
            rows_by_name[identity.name_key].append(identity.unknown_columns)
    counts = Counter(column for rows in rows_by_name.values() for column in _find_conflicting_columns(rows))
    dropped = {column for column, count in counts.items() if _is_majority(count, len(rows_by_name))}
    return [
        replace(i, unknown_columns={c: value for c, value in i.unknown_columns.items() if c not in dropped})
        for i in identities
    ]


def _is_majority(count: int, total: int) -> bool:
    return count >= _MIN_RECURRING_NAMES and count > total / 2


def _find_conflicting_columns(rows: Iterable[Mapping[str, str]]) -> list[str]:
    values: dict[str, set[str]] = defaultdict(set)
    for row in rows:
        for column, value in row.items():
            values[column] |= {normalize_writer_name(value)} - {""}
    return [column for column in values if len(values[column]) > 1]


def _group_by_identifier(identities: Sequence[Identity]) -> dict[int, _Student]:
    """Map the indices that have an id or email to students.

    Siblings may share an address, so rows with one identifier are merged only if their names are compatible.
    """
    ids_by_email = defaultdict(set)
    for identity in identities:
        if identity.email and identity.student_id:
            ids_by_email[identity.email.casefold()].add(_get_scoped_identifier(identity))
    indices_by_identifier = defaultdict(list)
    for index, identity in enumerate(identities):
        if identity.identifier:
            linked_ids = set() if identity.student_id else ids_by_email[identity.email.casefold()]
            identifier = next(iter(linked_ids)) if len(linked_ids) == 1 else _get_scoped_identifier(identity)
            indices_by_identifier[identifier].append(index)
    students = {}
    for identifier, indices in indices_by_identifier.items():
        tokens = {index: _tokenize_name(identities[index].name) for index in indices}
        expansions = _expand_names(set(tokens.values()))
        for index, name in tokens.items():
            is_unique = len(expansions[name]) == 1
            row_key = None if is_unique or name else identities[index].row_key
            students[index] = _Student(
                identifier, " ".join(expansions[name][0] if is_unique else name), (), row_key
            )
    return students


def _expand_names(names: set[tuple[str, ...]]) -> dict[tuple[str, ...], list[tuple[str, ...]]]:
    """Map each of the tokenized `names` to the unabbreviated ones that it may stand for."""
    if len(names) > _MAX_NAME_VARIANTS:
        return {name: [] for name in names}
    full_names = [name for name in names if not any(_is_abbreviation(name, o) for o in names - {name})]
    return {name: [full for full in full_names if _is_abbreviation(name, full)] for name in names}


def _get_scoped_identifier(identity: Identity) -> tuple[str, ...]:
    identifier = identity.identifier
    scope = (*identity.groups.values(), identity.source) if len(identifier) <= _MAX_LOCAL_ID_LENGTH else ()
    return tuple(normalize_writer_name(part) for part in (identifier, *scope) if part)


def _tokenize_name(name: str) -> tuple[str, ...]:
    """The sorted words of `name`, without case, accents or punctuation."""
    unaccented = re.sub(r"[\u0300-\u036f]", "", unicodedata.normalize("NFKD", normalize_writer_name(name)))
    return tuple(sorted(re.findall(r"[^\s,.-]+", unaccented)))


def _is_abbreviation(short_name: Sequence[str], full_name: Sequence[str]) -> bool:
    """Whether each word of `short_name` is a different word of `full_name`, its initial or a short form.

    A short form omits at least three letters: "Alex" abbreviates "Alexander", but "Daniel" not "Daniela".
    """
    remaining = list(full_name)
    for word in sorted(short_name, key=len, reverse=True):
        matches = [
            w
            for w in remaining
            if w.startswith(word) and (len(word) == 1 or len(w) - len(word) not in (1, 2))
        ]
        if not matches:
            return False
        remaining.remove(min(matches, key=len))
    return True


def _assign_names(identities: Sequence[Identity], students: Sequence[_Student]) -> list[str]:
    """Use each student's longest spelling, and qualify namesakes by what distinguishes them."""
    representatives: dict[_Student, Identity] = {}
    for identity, student in sorted(
        zip(identities, students, strict=True), key=lambda pair: -len(pair[0].name)
    ):
        representatives.setdefault(student, identity)
    namesakes_by_name: dict[str, dict[_Student, Identity]] = defaultdict(dict)
    for student, identity in representatives.items():
        namesakes_by_name[identity.name_key or identity.identifier][student] = identity
    names, label_counts = {}, Counter[str]()
    for namesakes in namesakes_by_name.values():
        for student, label in zip(namesakes, _label_namesakes(list(namesakes.values())), strict=True):
            while (count := label_counts[key := normalize_writer_name(label)]) > 0:
                label_counts[key] += 1
                label = f"{label} ({count + 1})"
            names[student], label_counts[key] = label, 1
    return [names[student] for student in students]


def _label_namesakes(namesakes: Sequence[Identity]) -> Iterator[str]:
    identifier_counts = Counter(identity.identifier for identity in namesakes)
    columns = _find_conflicting_columns(identity.attributes for identity in namesakes)
    for number, identity in enumerate(namesakes, 1):
        qualifiers = [identity.attributes[column] for column in columns if column in identity.attributes]
        if len(namesakes) > 1 and identity.identifier and identifier_counts[identity.identifier] == 1:
            qualifiers = [identity.identifier]
        if name := identity.name or identity.identifier:
            yield f"{name} ({', '.join(qualifiers)})" if qualifiers else name
        else:
            yield f"Unnamed {number}"
