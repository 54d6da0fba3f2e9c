"""Digests that name a recurring statement whatever its dates."""

import hashlib
import re

from airflow_dejavu.errors import ReplayNotAllowedError
from airflow_dejavu.script.tokens import Tokens

_NUMBER = re.compile(r"(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d+)?(?:bd|[lsydf])?")
_DATE = re.compile(r"(?<!\d)(?:19|20)\d\d_?(?:0[1-9]|1[0-2])(?:_?[0-3]\d(?:[t_]?\d\d(?:_?\d\d){0,2})?)?(?!\d)")
_SIGN = re.compile(r" [-+](?<=[(,=<>] [-+])(?= \?)")
_ITEM = r"(?:(?:date |timestamp )?\?|\( \?(?: , \?)*+ \))"
_LIST = re.compile(rf" (in \(|values) {_ITEM}(?: , {_ITEM})*+")


def compute_digest(*parts: str) -> str:
    return hashlib.blake2b("\0".join(parts).encode(errors="replace"), digest_size=16).hexdigest()


def mask_dates(name: str) -> str:
    return _DATE.sub("#", name) if "20" in name or "19" in name else name


def compute_token_shape(tokens: Tokens) -> str:
    words = tokens.words[: tokens.count]
    while words and words[-1] == ";":
        words.pop()
    plain = {word: _normalize_word(word, tokens) for word in set(words) if not word.isalpha()}
    text = _LIST.sub(r" \1 ?", _SIGN.sub("", " ".join(map(plain.get, words, words, strict=False))))
    hints = ("".join(tokens.sql[start:end].lower().split()) for start, end in tokens.scan.hints)
    return compute_digest(text, *map(mask_dates, hints))


def _normalize_word(word: str, tokens: Tokens) -> str:
    if word[0] in tokens.string_quotes or (word[0] in "0123456789." and _NUMBER.fullmatch(word)):
        return "?"
    return mask_dates(word.strip(tokens.name_quote))


def compute_shape(sql: str, dialect: str) -> str:
    """The `shape` of the statement with this text, as an engine reports it after substitution."""
    try:
        return compute_token_shape(Tokens(sql.removeprefix("\ufeff"), dialect))
    except ReplayNotAllowedError:
        return compute_digest(sql)
