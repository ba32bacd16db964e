"""Keeping a preview within its limit. Whatever is left out, a hash binds the whole of it."""

import json
from typing import Any

from django.conf import settings

from dispatch.catalog.kind import Inspection
from dispatch.policy.digest import hash_of
from dispatch.policy.effect import Preview, Sample
from dispatch.values.alignment import abridged
from dispatch.values.paths import leaves
from dispatch.values.strict import canonical
from dispatch.values.volatile import without


def preview_of(found: Inspection) -> Preview:
    """Over the limit it loses its unchanged lines and, if that is not enough, becomes a marked sample."""
    preview = Preview(summary=found.summary, before=found.before, after=found.after, link=found.link)
    if found.inferred and (found.before, found.after) != (None, None):
        preview["inferred"] = True
    if found.by_client:
        preview["by_client"] = True
    if found.sample:
        preview["sample"] = found.sample
    if (size := _size(preview)) <= settings.MAX_PREVIEW_BYTES:
        return preview
    sample = Sample(bytes=size, sha256=hash_of(without(found.volatile, preview)))
    shorter = preview.copy()
    shorter["before"], shorter["after"] = abridged(found.before, found.after)
    if not found.sample and _size(shorter) <= settings.MAX_PREVIEW_BYTES:
        kept = dict(leaves(shorter["after"]))
        cut = [hash_of(whole) for path, whole in leaves(found.after) if whole != kept[path]]
        shorter["sample"] = {**sample, "abridged": sorted(cut)}
        return shorter
    return preview | Preview(
        summary=_start_of(found.summary),
        before=_start_of(found.before),
        after=_start_of(found.after),
        link=_start_of(found.link),
        sample=sample,
    )


def _size(preview: Preview) -> int:
    return len(canonical(preview).encode())


def _start_of(value: Any) -> Any:
    text = (
        value if isinstance(value, str) else json.dumps(value, indent=1, ensure_ascii=False, sort_keys=True)
    )
    raw, limit = text.encode(), settings.MAX_PREVIEW_BYTES // 8
    if len(raw) <= limit:
        return value
    return f"{raw[:limit].decode(errors='ignore')}\n[{len(raw) - limit:,} more bytes are not shown]"
