"""Real series that ship in packages, each with candidate grids and five folds."""

import importlib
from typing import NamedTuple

import numpy as np
from river import datasets
from vega_datasets import local_data as vega

from benchmarks import cdnow


class Series(NamedTuple):
    columns: dict
    rewards: np.ndarray
    grids: dict
    folds: np.ndarray


def lagged(values, season, widths=None):
    """Predict each value from the previous one, in bins of many widths, and from the season."""
    values, season = np.asarray(values, dtype=float), np.asarray(season)
    known = np.isfinite(values[1:] + values[:-1])
    previous, rewards = values[:-1][known], values[1:][known]
    columns, grids = {"season": season[1:][known]}, {"one": {}, "season": {"season": "each"}}
    for width in widths or np.ptp(previous) / np.array([2, 4, 8, 16, 40, 100, 500]):
        name = f"{width:.3g}"
        columns[name] = np.floor(previous / width)
        grids[name] = {name: "each"}
        grids[f"{name} x season"] = {name: "each", "season": "each"}
    return Series(columns, rewards, grids, np.random.default_rng(0).permutation(len(rewards)) % 5)


def _river(dataset, season, widths=None, transform=float):
    rows = list(dataset)
    return lagged([transform(y) for _, y in rows], [season(x) for x, _ in rows], widths)


def _frame(name):
    return importlib.import_module(f"statsmodels.datasets.{name}.data").load_pandas().data


def tuning():
    """The series on which the default criterion was chosen."""
    table = cdnow.load()
    yield "CDNOW", Series(table, table["spend"], cdnow.GRIDS, table["customer"] % 5)
    widths = [40, 20, 10, 5, 2, 1, 0.2]
    yield "WaterFlow", _river(datasets.WaterFlow(), lambda x: x["Time"].hour, widths)
    frame = vega.seattle_temps()
    yield "Seattle temperature", lagged(frame.temp, frame.date.dt.hour)
    frame = vega.seattle_weather()
    yield "Seattle rain", lagged(frame.precipitation, frame.date.dt.month)
    frame = _frame("sunspots")
    yield "Sunspots", lagged(frame.SUNACTIVITY, frame.YEAR % 11)
    yield "ChickWeights", _river(datasets.ChickWeights(), lambda x: x["time"])
    yield "Airline", _river(datasets.AirlinePassengers(), lambda x: x["month"].month)
    frame = _frame("co2")
    yield "CO2", lagged(frame.co2, frame.index.month)


def checking():
    """Series that had no part in that choice."""
    frame = vega.sf_temps()
    yield "San Francisco temperature", lagged(frame.temp, frame.date.dt.hour)
    frame = vega.seattle_weather()
    yield "Seattle wind", lagged(frame.wind, frame.date.dt.month)
    values = _frame("elnino").to_numpy()[:, 1:].ravel()
    yield "El Nino", lagged(values, np.arange(len(values)) % 12)
    yield "TrumpApproval", _river(datasets.TrumpApproval(), lambda x: x["ordinal_date"] % 7)
    frame = _frame("randhie")
    yield "Doctor visits", lagged(frame.mdvis, frame.disea // 5)
    values = _frame("elec_equip").to_numpy().ravel()
    yield "Electrical orders", lagged(values, np.arange(len(values)) % 12)
