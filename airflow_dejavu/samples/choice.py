"""Chooses families and their sizes under a storage budget, as an integer program."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from airflow_dejavu.errors import DejavuError
from airflow_dejavu.samples.shapes import Shape
from airflow_dejavu.samples.survey import Spread, Strata, Table
from airflow_dejavu.store import Family

SMALLEST_CAP = 128  # the chance of drawing none of a value's rows is then e to the -128
_LARGEST_SHARE = 0.1  # of a table's rows; reading more is hardly quicker than reading all
_PROBE_ROWS = 40_000
_STEP = 4  # from one sample of a family to the next
_EXTRA_ROW_BYTES = 12  # a draw does not compress
_HALF_WORTH_ERROR = 0.01  # a filter on other columns will widen it
_UPKEEP = 0.02  # what a family must add, as a share of its table's queries
_UNFORESEEN = 0.25  # queries that are not in the workload, for each that is
_UNFORESEEN_SHARE = 0.01  # of the rows, in one of their groups
_LOYALTY = 1.05  # a slight shift in the workload must not cause a rebuild
_SOLVER_SECONDS = 60


@dataclass(frozen=True)
class Option:
    table: Table
    strata: Strata
    cap: int
    row_bytes: float
    is_kept: bool  # already

    @property
    def rows(self) -> float:
        return _count_rows(self.table.spreads[self.strata], self.cap)

    @property
    def bytes(self) -> float:
        return self.rows * self.row_bytes

    @property
    def caps(self) -> list[int]:
        caps = [self.cap]
        while caps[0] // _STEP >= SMALLEST_CAP and _count_rows(self.table.spreads[self.strata], caps[0]) > _PROBE_ROWS:
            caps.insert(0, caps[0] // _STEP)
        return caps

    def compute_utility(self, shape: Shape) -> float:
        """How closely it would count this query's groups. Rare values weigh as much as common ones."""
        spreads = self.table.spreads
        asked = spreads.get(tuple(sorted(shape.fixed)), spreads[()])
        if self.strata and (asked is not spreads[()] or not shape.fixed):
            split = _count_values(asked) / _count_values(spreads[self.strata])
            groups = [(values, rows / split, self.cap / rows) for values, rows in spreads[self.strata]]
        else:
            groups = [(values, rows, self.rows / self.table.rows / (1 + len(self.strata))) for values, rows in asked]
        return sum(
            values * self._compute_group_utility(rows, probability) for values, rows, probability in groups
        ) / sum(g[0] for g in groups)

    @property
    def general_worth(self) -> float:
        return self._compute_group_utility(_UNFORESEEN_SHARE * self.table.rows, self.rows / self.table.rows)

    def _compute_group_utility(self, rows: float, probability: float) -> float:
        error = math.sqrt(max(0, 1 - probability) / (probability * rows))
        return (_LOYALTY if self.is_kept else 1) / (1 + error / _HALF_WORTH_ERROR)


def choose_families(tables: Sequence[Table], kept: Sequence[Family], budget_bytes: float) -> list[Option]:
    """Maximises the worth of the best family for each query, times how often it runs. Uniform ones come first."""
    try:
        from scipy.optimize import Bounds, LinearConstraint, milp
        from scipy.sparse import coo_array
    except ImportError as error:
        raise DejavuError("choosing samples needs SciPy; install airflow-dejavu with its `samples` extra") from error

    options = [option for table in tables for option in _generate_options(table, kept) if option.bytes <= budget_bytes]
    if not options:
        return []
    gains, sums = [], defaultdict[object, dict[int, float]](dict)  # each of the sums is at most 1
    for number, option in enumerate(options):
        table, share = (option.table.warehouse, option.table.name), option.bytes / budget_bytes
        queries = sum(option.table.shapes.values())
        gains.append(
            queries * (-_UPKEEP if option.strata else 1 + _UNFORESEEN * option.general_worth) - _UPKEEP * share
        )
        sums["budget"][number] = share
        sums[table, option.strata][number] = 1
    for number, option in enumerate(options):
        for shape, times in option.table.shapes.items():
            if shape.is_served_by(option.strata):
                sums[option.table.warehouse, option.table.name, shape][len(gains)] = 1
                sums["only if chosen", len(gains)] = {len(gains): 1, number: -1}
                gains.append(times * option.compute_utility(shape))
    cells = [(row, column, value) for row, terms in enumerate(sums.values()) for column, value in terms.items()]
    rows, columns, values = zip(*cells, strict=True)
    limits = [0 if min(terms.values()) < 0 else 1 for terms in sums.values()]
    solved = milp(
        [-gain for gain in gains],
        constraints=LinearConstraint(coo_array((values, (rows, columns))), ub=limits),
        integrality=[number < len(options) for number in range(len(gains))],
        bounds=Bounds(0, 1),
        options={"time_limit": _SOLVER_SECONDS},
    )
    if solved.x is None:
        raise DejavuError(f"no choice of samples was found: {solved.message}")
    chosen = [option for option, taken in zip(options, solved.x, strict=False) if taken > 0.5]
    return sorted(chosen, key=lambda option: bool(option.strata))


def _generate_options(table: Table, kept: Sequence[Family]) -> Iterator[Option]:
    own = {
        tuple(family.strata): family
        for family in kept
        if (family.warehouse, family.source) == (table.warehouse, table.name)
    }
    for strata, spread in table.spreads.items():
        family, cap = own.get(strata), SMALLEST_CAP
        guess = table.bytes / table.rows + _EXTRA_ROW_BYTES
        row_bytes = family.bytes / max(family.rows[-1], 1) if family else guess
        while _count_rows(spread, cap) <= _LARGEST_SHARE * table.rows:
            yield Option(table, strata, cap, row_bytes, family is not None and family.caps[-1] == cap)
            cap *= 2


def _count_rows(spread: Spread, cap: int) -> float:
    return sum(values * min(rows, cap) for values, rows in spread)


def _count_values(spread: Spread) -> float:
    return sum(values for values, _ in spread)
