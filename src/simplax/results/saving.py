"""A fit as one netCDF file. docs/analysis.md gives the format. Loading runs no code."""

import json
import os
from importlib.metadata import version
from pathlib import Path
from typing import Any

import jax
import numpy as np
import pandas as pd
import pyarrow as pa
import xarray as xr

from simplax.curves import Custom
from simplax.errors import DataError, ModelError, Status, to_table
from simplax.formula import limits
from simplax.formula.coder import Coder
from simplax.formula.datasets import Datasets
from simplax.formula.priors import WholePrior, as_prior
from simplax.formula.specification import Specification
from simplax.inference.methods import as_method
from simplax.model.priors import Prior
from simplax.outcomes import Outcomes
from simplax.report.files import write_whole
from simplax.results import idata

FORMAT_VERSION = 1
_ARRAYS = {
    "default_priors": ("moment", "parameter"),
    "covariance": ("parameter", "other_parameter"),
    "loglik": (),
    "modes": (),
}
_LABELS = ("reason", "sampler")


def _is_its_text(prior: Prior) -> bool:
    try:
        again = as_prior(prior.name, prior.text, isinstance(prior, WholePrior)).law
    except ModelError:
        return False
    (first, shape), (second, other_shape) = map(jax.tree.flatten, (prior.law, again))
    pairs = zip(first, second, strict=True)
    return shape == other_shape and all(np.allclose(*pair, rtol=1e-13, atol=0) for pair in pairs)  # type: ignore[operator]


def _packed(frame: pd.DataFrame) -> np.ndarray:
    """Arrow keeps the types of the columns, their levels and the index; netCDF alone would not."""
    levels = [frame.index.get_level_values(place) for place in range(frame.index.nlevels)]
    if any(mixed := [level.inferred_type.startswith("mixed") for level in levels]):
        pairs = zip(levels, mixed, strict=True)
        frame = frame.set_index([level.map(str) if odd else level for level, odd in pairs])
    table, sink = pa.Table.from_pandas(frame), pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return np.frombuffer(sink.getvalue(), np.uint8)


def save(outcomes: Outcomes, index: int, seed: int, path: str | os.PathLike[str]) -> None:
    coder, datasets = outcomes.coder, outcomes.datasets
    priors = coder.specification.priors
    lost = {name: prior.text for name, prior in priors.items() if not _is_its_text(prior)}
    record = {
        "model": coder.specification.arguments
        | {"priors": {name: prior.text for name, prior in priors.items() if name not in lost}},
        "described_priors": lost | outcomes.lost_priors,
        "coding": coder.state,
        "method": to_table(outcomes.method),
        "seed": seed,
        "stream": int(outcomes.streams[index]),
        "dropped": int(datasets.dropped[index]),
        "status": str(outcomes.status[index]),
        **{name: str(getattr(outcomes, name)[index]) for name in _LABELS},
    }
    variables: dict[str, Any] = {
        name: ("parameter", values[index]) for name, values in outcomes.columns.items()
    }
    variables |= {name: (dims, getattr(outcomes, name)[index]) for name, dims in _ARRAYS.items()}
    if coder.components:
        variables["default_priors"] = ("moment", "stated"), outcomes.default_priors[index]
    variables["data"] = "byte", _packed(datasets.frame.iloc[datasets.rows(index)])
    if outcomes.effects[index] is not None:
        variables["effects"] = ("effect", "chain", "draw"), outcomes.effects[index]
    if outcomes.cloned.size:
        variables["cloned"] = ("clones", *_ARRAYS["covariance"]), outcomes.cloned[index]
    attributes = {
        "simplax_format_version": FORMAT_VERSION,
        "simplax_version": version("simplax"),
        "simplax_fit": json.dumps(record),
    }
    groups = {
        "/": xr.Dataset(attrs=attributes),
        "fit": xr.Dataset(variables, {"parameter": coder.names}),
    }
    if outcomes.bayesian:
        groups["posterior"] = idata.parameters(coder, outcomes.draws[index])
    tree = xr.DataTree.from_dict(groups)
    write_whole(Path(path), lambda partial: tree.to_netcdf(partial, engine="h5netcdf"))


def load(path: str | os.PathLike[str], curve: Custom | None = None) -> tuple[Outcomes, int]:
    """The outcomes of one fit, and its seed."""
    with open(path, "rb") as stream:
        try:
            with xr.open_datatree(stream, engine="h5netcdf", phony_dims="sort") as tree:
                found = tree.attrs["simplax_format_version"]
                if found != FORMAT_VERSION:
                    raise DataError(
                        f"It is in format {found}, and this simplax reads {FORMAT_VERSION}. "
                        "Upgrade simplax."
                    )
                limits.require_bytes(tree.nbytes, "Unpacked, it")
                record = json.loads(tree.attrs["simplax_fit"])
                if curve is not None:
                    given, saved = getattr(curve, "table", 0), record["model"].get("curve")
                    if json.dumps(given) != json.dumps(saved):
                        raise DataError("It is not a fit of the given curve.")
                    record["model"]["curve"] = curve
                return _restore(record, tree)
        except (DataError, ModelError) as error:
            raise DataError(f"Cannot load {path}. {error}") from None
        except (
            AttributeError,
            LookupError,
            OSError,
            OverflowError,
            RuntimeError,
            TypeError,
            ValueError,
            pa.ArrowException,
        ) as error:
            raise DataError(
                f"Cannot load {path}. It is damaged, or was not written by fit.save."
            ) from error


def _restore(record: Any, tree: xr.DataTree) -> tuple[Outcomes, int]:
    arrays = tree["fit"]
    table = pa.ipc.open_stream(arrays["data"].to_numpy().tobytes()).read_all()
    table.validate(full=True)
    frame = table.to_pandas()
    coder = Coder(Specification(**record["model"]), frame, state=record["coding"])
    datasets = Datasets.code(coder, frame, np.array([len(frame)]))
    if coder.names != arrays["parameter"].to_numpy().tolist() or datasets.reason[0]:
        raise ValueError("the data and the model disagree")
    datasets.dropped[0] = record["dropped"]
    streams = np.array([record["stream"]], np.uint64)
    outcomes = Outcomes(datasets, as_method(record["method"]), streams)
    for name, values in outcomes.columns.items():
        values[0] = arrays[name].to_numpy()
    for name in _ARRAYS:
        getattr(outcomes, name)[0] = arrays[name].to_numpy()
    for name in _LABELS:
        getattr(outcomes, name)[0] = str(record[name])
    outcomes.status[0] = Status(record["status"])
    outcomes.lost_priors = {name: str(text) for name, text in record["described_priors"].items()}
    if outcomes.bayesian:
        outcomes.draws[0] = idata.draws_of(coder, tree["posterior"].to_dataset())
    if outcomes.bayesian and coder.layout.terms:
        count = datasets.membership.counts[:, 0] @ [len(own) for own in datasets.varying]
        outcomes.effects[0] = (
            arrays["effects"].to_numpy().reshape(count, *outcomes.draws[0].shape[1:])
        )
    if coder.jumps:
        shape = coder.layout.dimension, *outcomes.draws[0].shape[1:]
        outcomes.effects[0] = arrays["effects"].to_numpy().reshape(shape)
    if outcomes.cloned.size:
        outcomes.cloned[0] = arrays["cloned"].to_numpy()
    return outcomes, int(record["seed"])
