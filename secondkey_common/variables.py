"""Settings from environment variables, with errors that name the variable. Django's settings import this."""

from typing import Annotated, Self

from django.core.exceptions import ImproperlyConfigured
from pydantic import AliasGenerator, BeforeValidator, ValidationError, model_validator
from pydantic_settings import BaseSettings, SettingsConfigDict


def prefixed(prefix: str) -> SettingsConfigDict:
    return SettingsConfigDict(
        alias_generator=AliasGenerator(validation_alias=lambda name: prefix + name.upper())
    )


class Variables(BaseSettings):
    """The field `url` is the variable SECONDKEY_URL. A validator's message goes on from that name."""

    model_config = prefixed("SECONDKEY_") | SettingsConfigDict(
        case_sensitive=True, str_strip_whitespace=True, validate_default=False
    )

    @classmethod
    def read(cls) -> Self:
        try:
            return cls()
        except ValidationError as error:  # its own message would quote the values, and some are secrets
            faults = (
                f"{each['loc'][0]} {each['msg'].removeprefix('Value error, ')}." for each in error.errors()
            )
            raise ImproperlyConfigured(" ".join(faults)) from None

    @model_validator(mode="before")
    @classmethod
    def _blank_is_unset(cls, given: dict[str, str]) -> dict[str, str]:
        return {name: text for name, text in given.items() if text.strip()}


def at_least(least: int) -> BeforeValidator:
    def parse(text: str) -> int:
        text = text.strip()
        if not (text.isascii() and text.isdigit()) or int(text) < least:
            raise ValueError(
                f"must be a whole number{f' of at least {least}' if least else ''}, not {text!r}"
            )
        return int(text)

    return BeforeValidator(parse)


def one_of(*choices: str) -> BeforeValidator:
    def parse(text: str) -> str:
        for choice in choices:
            if choice.lower() == text.strip().lower():
                return choice
        raise ValueError(f"must be one of {', '.join(choices)}, not {text!r}")

    return BeforeValidator(parse)


Whole = Annotated[int, at_least(0)]
Positive = Annotated[int, at_least(1)]
Flag = Annotated[bool, one_of("true", "false", "1", "0")]
