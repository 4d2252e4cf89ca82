"""Makes a fading sum mean the same for a new customer as for an old one.

The sum starts at 0 and climbs while a customer buys at a steady rate. A chain would take that for
customers who spend ever more, and overstate every value. Where customers lapse, the sum does
not climb and needs no help. So the log itself says how much of the climb to take out.
"""

from collections.abc import Iterable

import numpy as np

from streamsel.arrays import Array

# Powers of the climb. Up to the first none is taken out, since a chain's states mix customers and
# so understate values a little. From the second on, all is. Chosen on simulated logs and CDNOW.
_SLIGHT = 0.3
_PLAIN = 0.5


def factors_by_age(tables: Iterable[dict[str, Array]], oldest: int, half_life: float) -> Array:
    """For `fading_spend`, by the periods since a first purchase. The `oldest` have 1."""
    rows, spent, fading = sums = np.zeros((3, oldest + 1))
    for table in tables:
        for total, weights in zip(
            sums, (None, table["amount"], table["fading_spend"]), strict=True
        ):
            total += np.bincount(table["age"], weights, oldest + 1)
    climb = np.cumsum(0.5 ** (np.arange(oldest) / half_life))
    climb = np.append(1.0, climb) / climb[-1]
    ages = np.flatnonzero((spent > 0) & (fading > 0))
    if len(ages) < 2 or climb[ages[0]] == climb[ages[-1]]:
        return np.ones(oldest + 1)
    [power, _] = np.polyfit(
        np.log(climb[ages]), np.log(fading[ages] / spent[ages]), 1, w=np.sqrt(rows[ages])
    )
    eased = _PLAIN * (power - _SLIGHT) / (_PLAIN - _SLIGHT)
    factors: Array = climb ** -np.clip(min(power, eased), 0, 1)
    return factors
