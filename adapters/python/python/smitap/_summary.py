"""The summary of this process."""

from __future__ import annotations

from . import _native

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def summary(*, pue: float | None = None, carbon: float | None = None) -> dict[str, Any]:
    """This process from its first region, or its first call of this function, until now, as the JSON of `smitap stat`.

    With the site's `pue`, or its grams of CO2 for each kWh as `carbon`, it has `facility_kwh` and `co2_g`. They default
    to `SMITAP_PUE` and `SMITAP_CARBON`.
    """
    import json

    result: dict[str, Any] = json.loads(_native.summary_json(pue, carbon))
    return result
