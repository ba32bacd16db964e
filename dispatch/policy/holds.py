"""Holds: the reasons that a call waits for people."""

from typing import Any, Literal, Self

from pydantic import model_validator

from dispatch.policy.terms import HoldTerms

HoldKind = Literal["rule", "tool", "budget", "unknown", "restored"]
_LABELS = {"tool": "high impact", "unknown": "earlier unknown write", "restored": "restored from a backup"}


class Hold(HoldTerms):
    name: str  # a rule's own, or else `kind:detail`
    kind: HoldKind
    message: str = ""

    @classmethod
    def of(cls, kind: HoldKind, detail: str, message: str, terms: HoldTerms | None = None) -> Self:
        asked = {key: getattr(terms, key) for key in HoldTerms.model_fields} if terms else {}
        return cls(name=detail if kind == "rule" else f"{kind}:{detail}", kind=kind, message=message, **asked)

    @model_validator(mode="before")
    @classmethod
    def _as_stored_by_0_1(cls, stored: Any) -> Any:
        """That release kept the kind only in the name."""
        kind, colon, _ = stored["name"].partition(":")
        return {"kind": kind if colon else "rule", **stored}

    @property
    def label(self) -> str:
        return _LABELS.get(self.kind) or self.name.replace(":", " ")


HIGH_IMPACT = Hold.of("tool", "high_impact", "Every call to this tool needs approval.")
