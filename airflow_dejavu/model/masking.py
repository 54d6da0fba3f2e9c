"""Masks the parts of settings and addresses that come from users."""

import re
from collections.abc import Mapping
from typing import Any

MASK = "***"

_JVM_OPTIONS_KEY = re.compile(r"(?i)(?:opts|javaoptions)$")
_JVM_FLAG = re.compile(
    r"-X(?:m[xsn]|ss)\d+[kKmMgG]?|-XX:[+-]\w+|-XX:\w+=[\d.]+[kKmMgG]?|-server|-verbose:gc"
    r"|-Djava\.net\.preferIPv4Stack=(?:true|false)"
)
_JVM_OPTIONS_IN_TEXT = re.compile(r"(?<=opts=).*?(?=, [\w.-]+=|; |$)")
_USER_INFO = re.compile(r"(?<=://).*(?=@)", re.DOTALL)
_URL_PARAMETERS = re.compile(r"(?<=[?;#]).+", re.DOTALL)
_NUMBER_OR_SWITCH = re.compile(r"(?i)true|false|-?[\d.]+[a-z]{0,3}")


def is_number_or_switch(value: str) -> bool:
    """Whether a setting's `value` is a number, a size or a boolean, and so is taken to hold no credential."""
    return bool(_NUMBER_OR_SWITCH.fullmatch(value))


def mask_address(address: str) -> str:
    return _URL_PARAMETERS.sub(MASK, _USER_INFO.sub(MASK, address))


def mask_jvm_options(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Mask all but memory and collector flags in the JVM options of `settings`, which may be nested.

    A setup consists of numbers, except that a heap size is set together with the user's other JVM options.
    """
    return {key: _mask_value(str(key), value) for key, value in settings.items()}


def mask_jvm_options_in_text(text: str) -> str:
    """For text that lists settings as `key=value, key=value; …`."""
    return _JVM_OPTIONS_IN_TEXT.sub(lambda match: _mask_flags(match[0]), text)


def find_masked_jvm_flags(settings: Mapping[str, str]) -> set[str]:
    """What `mask_jvm_options` hides."""
    options = (value for key, value in settings.items() if _JVM_OPTIONS_KEY.search(key))
    return {flag for value in options for flag in value.split() if not _JVM_FLAG.fullmatch(flag)}


def _mask_value(key: str, value: Any) -> Any:
    if isinstance(value, Mapping):
        return mask_jvm_options(value)
    if isinstance(value, str) and _JVM_OPTIONS_KEY.search(key):
        return _mask_flags(value)
    return value


def _mask_flags(options: str) -> str:
    return re.sub(r"\S+", lambda word: word[0] if _JVM_FLAG.fullmatch(word[0]) else MASK, options)
