"""A study's definition as JSON values: what made it, and what may be added to it."""

import math
import platform
from collections import defaultdict
from importlib.metadata import version
from typing import Any

import jax

from simplax import runtime
from simplax.study.settings import shown

_PACKAGES = ("simplax", "jax", "numpyro", "blackjax", "numpy", "formulaic")
_FIXED = ("seed", "level", "criteria")


class Changed(Exception):
    """A stored study is not part of a new one."""


def environment() -> dict[str, Any]:
    found = jax.local_devices()
    return {name: version(name) for name in _PACKAGES} | {
        "python": platform.python_version(),
        "device": found[0].device_kind,
        "devices": len(found),
    }


def without_probes(value: Any) -> Any:
    """A probe is what a user's code gives on a trial input. Machines differ in its last digits."""
    if isinstance(value, dict):
        return {key: without_probes(own) for key, own in value.items() if key != "probe"}
    return value


def extended(old: dict[str, Any], new: dict[str, Any]) -> dict[str, Any]:
    """The new study, whose conditions take the identifiers of the old ones that they contain."""
    for key in _FIXED:
        if change := _difference(old.get(key), new.get(key), key):
            raise Changed(change)
    conditions = [dict(each) for each in new["conditions"]]
    free = defaultdict(list)
    for each in conditions:
        free[_truth_of(each)].append(each)
    for stored in old["conditions"]:
        peers = free[_truth_of(stored)]
        ordered = sorted(peers, key=lambda each: each["grid"] != stored["grid"])
        match = next((each for each in ordered if not _change(stored, each)), None)
        if match is None:
            raise Changed(_explained(stored, ordered, old["conditions"], conditions))
        peers[:] = [each for each in peers if each is not match]
        match["id"] = stored["id"]
    return new | {"conditions": conditions, "replicates": max(old["replicates"], new["replicates"])}


def _truth_of(condition: dict[str, Any]) -> str:
    return runtime.fingerprint(without_probes(condition["truth"]))


def _change(old: dict[str, Any], new: dict[str, Any]) -> str | None:
    """How a condition differs from a stored one, other than by further fits."""
    for name in old["fits"].keys() - new["fits"].keys():
        return f"the fit {name!r} is gone"
    fits = {name: new["fits"][name] for name in old["fits"]}
    return _difference(old["truth"], new["truth"], "truth") or _difference(
        old["fits"], fits, "fits"
    )


def _explained(stored: dict[str, Any], peers: list[Any], old: list[Any], new: list[Any]) -> str:
    row = stored["grid"]
    same = [each for each in [*peers, *new] if row.items() <= each["grid"].items()]
    change = next(filter(None, (_change(stored, each) for each in same)), None)
    if change is None:
        return f"the condition {shown(row)} is gone"
    return change + f", in the condition {shown(row)}" * (len(old) > 1)


def _difference(old: Any, new: Any, where: str) -> str | None:
    """The first place in which two JSON values differ."""
    if where.endswith(".probe"):
        subject = where.removesuffix(".probe")
        return None if _close(old, new) else f"the Python code of {subject} gives other results"
    if where.endswith(".parameters") and isinstance(old, list) and isinstance(new, list):
        old, new = ({each["name"]: each for each in own} for own in (old, new))
        if old.keys() == new.keys() and list(old) != list(new):
            return f"{where} are in another order"
    if isinstance(old, dict) and isinstance(new, dict):
        # The parameters differ whenever the model does, so they come last.
        keys = sorted(old | new, key=lambda key: key == "parameters")
        changes = (_difference(old.get(key), new.get(key), f"{where}.{key}") for key in keys)
        return next(filter(None, changes), None)
    if old == new or (where.endswith(".truth") and _close(old, new, 1e-9)):
        return None
    return f"{where} was {old!r:.80} and is now {new!r:.80}"


def _close(old: Any, new: Any, tolerance: float = 1e-6) -> bool:
    if str(jax.tree.structure(old)) != str(jax.tree.structure(new)):
        return False
    pairs = zip(jax.tree.leaves(old), jax.tree.leaves(new), strict=True)
    return all(math.isclose(*pair, rel_tol=tolerance, abs_tol=1e-3 * tolerance) for pair in pairs)
