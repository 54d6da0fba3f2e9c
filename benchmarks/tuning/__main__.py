import json
from collections.abc import Mapping
from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from benchmarks.harness import Ledger
from benchmarks.tuning.experiment import NAMES, Experiment, Results
from benchmarks.tuning.figures import compute_curve, compute_figures, estimate_saving
from benchmarks.tuning.rigs import ENGINES, RIGS
from benchmarks.tuning.workload import SEARCHED

_ARMS = ("generous", "defaults", "best global", "ours")


def print_table(engine: str, results: Results) -> None:
    print(f"{engine:<20}" + "".join(f"{arm:>18}" for arm in _ARMS))
    for name in NAMES:
        runs = (results.fresh[arm][name] for arm in _ARMS)
        print(f"{name:<20}" + "".join(f"{cost:8.1f} GB·s{seconds:3.0f} s" for cost, seconds in runs))


def plot_curves(by_engine: Mapping[str, Results], file: Path) -> None:
    figure = Figure(figsize=(2 + 4.5 * len(by_engine), 3.6), layout="constrained")
    for axes, (engine, results) in zip(
        figure.subplots(1, len(by_engine), squeeze=False)[0], by_engine.items(), strict=True
    ):
        for peer in results.searches:
            seconds, saved = zip(*compute_curve(results, peer), strict=True)
            [line] = axes.step(seconds, [0, *saved[1:]], where="post", label=peer)
            axes.plot(seconds[-1], estimate_saving(results, peer, "generous", SEARCHED)[0], "o", color=line.get_color())
        ours = (
            sum(spent.seconds for spent in results.trials_alone),
            estimate_saving(results, "ours alone", "generous", SEARCHED)[0],
        )
        axes.plot(*ours, "k*", markersize=13, label="dejavu")
        axes.set(title=engine.title(), xlabel=f"trial seconds, {len(SEARCHED)} tasks", ylabel="saving", ylim=(0, 1))
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=4, frameon=False)
    figure.savefig(file, dpi=110)


def main() -> None:
    by_engine, headline = {}, {}
    for engine in ENGINES:
        with RIGS[engine]() as rig:
            by_engine[engine] = results = Experiment(rig).run()
        print_table(engine, results)
        headline |= {
            ("" if engine == "hive" else f"{engine}_") + key: value for key, value in compute_figures(results).items()
        }
    plot_curves(by_engine, file := Ledger("tuning").directory / "search.png")
    print(f"Saving against trial seconds: {file}")
    print(json.dumps(headline))


if __name__ == "__main__":
    main()
