"""The one query that gathers, from a sample, all that a question's estimates and intervals are computed from."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations_with_replacement
from statistics import NormalDist

from airflow_dejavu.samples.measures import Arithmetic, Measure, Quantile, Total, iterate_parts
from airflow_dejavu.samples.sample_queries import DRAW


@dataclass(frozen=True)
class Statistics:
    keys: Sequence[str]
    measures: Sequence[Measure]
    confidence: float
    joins: bool  # so one sampled row can become several
    ordering: Sequence[tuple[int | Measure, str]] = ()
    limit: int | None = None

    @cached_property
    def z(self) -> float:
        return NormalDist().inv_cdf((1 + self.confidence) / 2)

    @cached_property
    def leaves(self) -> dict[Total | Quantile, int]:
        """Each with its number."""
        every = [*self.measures, *(term for term, _ in self.ordering if not isinstance(term, int))]
        unique_parts = dict.fromkeys(
            part for measure in every for part in iterate_parts(measure) if isinstance(part, Total | Quantile)
        )
        return {leaf: number for number, leaf in enumerate(unique_parts)}

    @cached_property
    def columns(self) -> dict[str, str]:
        """Over rows with a weight w, a variance factor v, and a value y for each leaf."""
        columns = {"heaviest": "max(w)"}
        for leaf, n in self.leaves.items():
            drawn = f"y{n} <> 0" if isinstance(leaf, Total) else f"y{n} IS NOT NULL"
            columns[f"drawn{n}"] = f"count(CASE WHEN w > 1 AND {drawn} THEN 1 END)"
            columns |= (
                {f"value{n}": f"sum(w * y{n})"} if isinstance(leaf, Total) else self._build_quantile_columns(leaf, n)
            )
        for measure in self.measures:
            totals = sorted({self.leaves[part] for part in iterate_parts(measure) if isinstance(part, Total)})
            columns |= {f"cov{a}_{b}": f"sum(v * y{a} * y{b})" for a, b in combinations_with_replacement(totals, 2)}
        return columns

    def build_query(self, rows: str, weight: str, hint: str = "") -> str:
        """`rows` is what follows FROM. It gives `columns`, then the keys."""
        keys = [f"k{number}" for number in range(len(self.keys))]
        selected = [f"{key} AS {name}" for key, name in zip(self.keys, keys, strict=True)]
        selected += [f"{leaf.value} AS y{n}" for leaf, n in self.leaves.items()]
        sql = f"SELECT {hint} {', '.join(selected)}, {weight} AS w, {DRAW} FROM {rows}"
        copies = ""  # that a join makes of a row are drawn together
        if self.joins and all(isinstance(leaf, Total) for leaf in self.leaves):
            unit = ", ".join([DRAW, "w", *keys])
            sums = ", ".join(f"sum(y{n}) AS y{n}" for n in self.leaves.values())
            sql = f"SELECT {unit}, {sums} FROM ({sql}) t GROUP BY {unit}"
        elif self.joins:  # their sum's square is at most their number times their squares' sum
            copies = f" * count(*) OVER (PARTITION BY {', '.join([DRAW, *keys])})"
        group = f"PARTITION BY {', '.join(keys)}" if keys else ""
        ranks, spreads = [f"w * (w - 1){copies} AS v"], []
        for leaf, n in self.leaves.items():
            if isinstance(leaf, Quantile):
                present, share = f"sum(CASE WHEN y{n} IS NOT NULL THEN w END)", _format_double(leaf.share)
                running = "ROWS BETWEEN UNBOUNDED PRECEDING AND CURRENT ROW"
                ranks += [f"{present} OVER ({group} ORDER BY y{n} {running}) AS rank{n}"]
                ranks += [f"{present} OVER ({group}) AS size{n}"]
                residual = f"CASE WHEN rank{n} - w < {share} * size{n} THEN 1 - {share} ELSE {share} END"
                variance = f"sum(CASE WHEN y{n} IS NOT NULL THEN v * power({residual}, 2) END) OVER ({group})"
                spreads.append(f"{_format_double(self.z)} * sqrt({variance}) AS margin{n}")
        for layer in filter(None, (ranks, spreads)):
            sql = f"SELECT t.*, {', '.join(layer)} FROM ({sql}) t"
        gathered = ", ".join([*(f"{value} AS {name}" for name, value in self.columns.items()), *keys])
        sql = f"SELECT {gathered} FROM ({sql}) t" + (f" GROUP BY {', '.join(keys)}" if keys else "")
        if self.ordering:
            terms = (f"{self._format_term(term)} {direction}" for term, direction in self.ordering)
            sql = f"SELECT * FROM ({sql}) t ORDER BY {', '.join(terms)}"
        return f"{sql} LIMIT {self.limit}" if self.limit is not None else sql

    def _build_quantile_columns(self, quantile: Quantile, n: int) -> dict[str, str]:
        """Woodruff's interval: that of the quantile's rank, turned into values."""
        share = _format_double(quantile.share)
        rank = (
            f"(1 + {share} * (size{n} - 1))"
            if quantile.interpolated
            else _cast_to_integer("ceil", f"{share} * size{n}")
        )

        def build_value_expression(position: str) -> str:
            return f"min(CASE WHEN rank{n} >= {position} AND {position} >= 1 THEN y{n} END)"

        below, above = (
            build_value_expression(_cast_to_integer("floor", rank)),
            build_value_expression(f"least({_cast_to_integer('ceil', rank)}, size{n} - 1e-6)"),
        )
        return {
            f"value{n}": f"{below} + max({rank} - floor({rank})) * (coalesce({above}, {below}) - {below})",
            f"low{n}": build_value_expression(_cast_to_integer("floor", f"{rank} - margin{n}")),
            f"high{n}": build_value_expression(_cast_to_integer("ceil", f"{rank} + margin{n}")),
        }

    def _format_term(self, term: int | Measure) -> str:
        if isinstance(term, Arithmetic):
            left, right = self._format_term(term.left), self._format_term(term.right)
            if term.operator == "nullif":
                return f"nullif({left}, 0)"
            return f"({left} {term.operator} {f'nullif({right}, 0)' if term.operator == '/' else right})"
        if isinstance(term, Total | Quantile):
            value = f"value{self.leaves[term]}"
            return f"coalesce({value}, 0)" if isinstance(term, Total) and term.is_count else value
        return f"k{term}" if isinstance(term, int) else _format_double(term)


def _cast_to_integer(rounding: str, value: str) -> str:
    """Hive refuses to compare a bigint with a double."""
    return f"cast({rounding}({value}) AS double)"


def _format_double(number: float) -> str:
    return f"{number:.17e}"
