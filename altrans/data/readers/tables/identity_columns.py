"""Header rules for the columns that identify a row's student and submission date."""

import re
import unicodedata
from collections.abc import Collection
from functools import lru_cache

from altrans.data.readers.tables.columns import normalize_header
from altrans.text.word_lists import parse_word_set

_STOP_WORDS = parse_word_set(
    """what which is are in you your please enter type write here required the a of s
    cual es tu su de del do da la le l d di votre ton dein ihr seu o il tuo"""
)
_STUDENT = (
    r"(?:student|pupil|learner|writer|author|candidate|child|alumn[oa]|alun[oa]|estudiante|eleve|schuler)"
)
_OWNER = rf"(?:{_STUDENT}_?)?"
_FIRST = r"(?:first|given)_?names?|forenames?|name_first|prenoms?|vorname|voornaam|imie"
_LAST = (
    r"(?:last|family|second)_?names?|surnames?|last_initial|name_last|(?:primer_|segundo_)?apellidos?"
    r"|nom_famille|nachname|familienname|cognome|sobrenome|apelido|achternaam|nazwisko|soyadi?|фамилия"
)
_NAME = r"names?|nombres?|nom|nome|naam|имя|名前"
_ROLE_PATTERNS = {
    "full_name": (
        rf"full_?names?|(?:name_)?first_and_last(?:_names?)?|(?:{_FIRST}|{_NAME}|{_LAST})_(?:(?:and|y|et|e|und|en|i)_)?"
        rf"(?:{_FIRST}|{_LAST}|{_NAME})|(?:nombre|nom|nome)_complet[o]?|фио|姓名|氏名"
    ),
    "first_name": _FIRST,
    "middle_name": r"middle_?(?:names?|initial)",
    "last_name": _LAST,
    "name": _NAME,
    "student": _STUDENT,
    "email": (
        r"(?:school_)?e_?mail(?:_address)?|(?:direccion_)?correo(?:_electronico)?|courriel"
        r"|(?:adresse|endereco|indirizzo)_e_?mail|e_mail_adresse"
    ),
    "id": rf"(?:{_STUDENT}|user|sis_user|sis|login)_?(?:id|number|no|code)|user_?name|id_number|matricula",
    "group": (
        r"(?:class|section|period|group|form|homeroom|cohort|school|campus|teacher|tutor|year)"
        r"(?:_(?:name|group|period|section|code|number))?|clase|classe|klasse|klas|grupo|groupe|curso|turma"
        r"|date_birth|birth_?date|birthday|dob"
    ),
    "submission_time": (
        r"time_?stamp|completion_time|last_modified(?:_submission)?|(?:date_|time_)?(?:submitted|submission"
        r"|completed|(?:turned|handed))(?:_(?:at|on|date|time))?|marca_temporal|horodateur|zeitstempel"
        r"|carimbo_data_hora|informazioni_cronologiche|fecha_entrega"
    ),
    "other_date": (
        r"(?:\w+_)?(?:due|deadline|assigned|set|graded|marked|returned|enrol\w*|limite)(?:_(?:date|on|at))?"
        r"|start_(?:date|time)"
    ),
    "date": r"(?:\w+_)?date(?:_\w+)?|fecha|datum",
}
_NAME_LAYOUTS = (
    ("first_name", "last_name"),
    ("full_name",),
    ("name", "last_name"),
    ("student", "last_name"),
    ("first_name", "name"),
    ("name",),
    ("student",),
    ("first_name",),
    ("last_name",),
)
"""Role combinations that form a name, most complete first: a partial name can merge two students."""

_AMBIGUOUS_ROLES = (None, "group", "other_date", "date")
"""Their patterns also match ordinary cell text, such as "school" or "my first date"."""


@lru_cache(maxsize=4096)
def get_identity_role(header: str) -> str | None:
    """The `_ROLE_PATTERNS` key that matches `header`, ignoring case, accents, numbering and remarks."""
    header = "".join(
        char for char in unicodedata.normalize("NFKD", header) if not unicodedata.combining(char)
    )
    for text in re.sub(r"(?i)\((?!first\)|last\)).*", "", header), header:
        words = [w for w in normalize_header(text).split("_") if w not in _STOP_WORDS and not w.isdecimal()]
        for role, pattern in _ROLE_PATTERNS.items():
            if re.fullmatch(rf"{_OWNER}(?:{pattern})(?:_{_STUDENT})?", "_".join(words)):
                return role
    return None


def is_metadata_header(header: str) -> bool:
    """Whether `header` names an identity or date column, and cannot be a value such as "Student A"."""
    if len(header) > 60 or re.search(r"[,;\t|]|(?:[.!\d]| [A-Z])$", header):
        return False
    return normalize_header(header) == "date" or get_identity_role(header) not in _AMBIGUOUS_ROLES


def find_columns_by_role(headers: Collection[str], *roles: str) -> list[str]:
    """The headers that have one of `roles`, in the order of `roles`."""
    return [header for role in roles for header in headers if get_identity_role(header) == role]


def find_name_columns(headers: Collection[str]) -> list[str]:
    """The columns whose values, joined in order, give the most complete name."""
    for roles in _NAME_LAYOUTS:
        if all(find_columns_by_role(headers, role) for role in roles):
            first_column = find_columns_by_role(headers, roles[0])[0]
            return [first_column, *find_columns_by_role(headers, *roles[1:])]
    return []
