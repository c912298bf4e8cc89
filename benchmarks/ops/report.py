"""The table, the JSON file and the chart."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from benchmarks.ops.contest import COPY, OURS, PEERS, Case
from benchmarks.ops.runner import Result
from benchmarks.ops.suites import OPS

_COLUMNS = {
    "Case": 58,
    "ms": 8,
    "ns/point": 8,
    "Fastest peer, ms": 24,
    "Speed-up": 8,
    "Goal": 14,
    "Others, ms": 0,
}


def _digits(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:#.3g}"


def _cell(name: str, result: Result) -> str:
    if result.seconds is not None:
        return f"{name} {_digits(result.seconds * 1e3)}{'' if result.agrees else ' DISAGREES'}"
    if result.stopped_after is not None:
        return f"{name} >{_digits(result.stopped_after * 1e3)}"
    return f"{name} FAILED" if result.error else f"{name} left out"


def _line(cells: list[str]) -> str:
    padded = (cell.ljust(width) for cell, width in zip(cells, _COLUMNS.values(), strict=True))
    return f"| {' | '.join(padded)} |"


@dataclass(frozen=True)
class Row:
    case: Case
    results: dict[str, Result]

    @property
    def title(self) -> str:
        batch = f"{self.case.batch} x " if self.case.batch > 1 else ""
        cloud = "" if self.case.cloud == "scan" else f", {Path(self.case.cloud).name}"
        return f"{self.case.op} {batch}{OPS[self.case.op].describe(self.case)}{cloud}"

    @property
    def speedups(self) -> dict[str, float]:
        """Each peer's time over pcdet3d's; a lower bound for one that was stopped."""
        ours = self.results[OURS].seconds
        times = {name: r.seconds or r.stopped_after for name, r in self.results.items()}
        return {name: t / ours for name, t in times.items() if name in PEERS and t and ours}

    @property
    def fastest(self) -> str | None:
        return min(self.speedups, key=self.speedups.__getitem__, default=None)

    @property
    def speedup_text(self) -> str:
        if self.fastest is None:
            return ""
        bound = ">" if self.results[self.fastest].seconds is None else ""
        return f"{bound}{self.speedups[self.fastest]:.1f}x"

    @property
    def copies(self) -> float | None:
        """pcdet3d's time, in copies of its output."""
        ours, copy = self.results[OURS].seconds, self.results.get(COPY, Result()).seconds
        return ours / copy if ours and copy else None

    @property
    def bandwidth_share(self) -> float | None:
        traffic = OPS[self.case.op].traffic
        return traffic(self.case) / self.copies if traffic and self.copies else None

    @property
    def goals(self) -> dict[str, bool]:
        """Whether each goal that this run can judge is met."""
        case, seconds, goals = self.case, self.results[OURS].seconds, {}
        if case.goal and self.fastest:
            goals[f"{case.goal:g}x"] = self.speedups[self.fastest] >= case.goal
        if case.goal_copies and self.copies and self.copies <= case.goal_copies:
            goals = goals if all(goals.values()) else {f"{case.goal_copies:g} copies": True}
        if case.goal_bandwidth and self.bandwidth_share:
            goals[f"{case.goal_bandwidth:.0%}"] = self.bandwidth_share >= case.goal_bandwidth
        if case.goal_ms and seconds:
            goals[f"{case.goal_ms:g} ms"] = seconds * 1e3 <= case.goal_ms
        return goals

    @property
    def sound(self) -> bool:
        """pcdet3d ran, and no result disagrees with it."""
        agreements = [result.agrees for result in self.results.values()]
        return bool(self.results[OURS].agrees) and False not in agreements

    @property
    def compared(self) -> bool:
        return any(name in PEERS and r.agrees is not None for name, r in self.results.items())

    def line(self) -> str:
        seconds, fastest = self.results[OURS].seconds, self.fastest
        others = [_cell(n, r) for n, r in self.results.items() if n not in (OURS, fastest)]
        if self.bandwidth_share:
            others.append(f"pcdet3d reaches {self.bandwidth_share:.0%} of copy bandwidth")
        elif self.copies:
            others.append(f"pcdet3d takes {self.copies:.1f} copies")
        return _line(
            [
                self.title.replace("|", r"\|"),
                _cell("", self.results[OURS]).strip(),
                _digits(seconds * 1e9 / (self.case.batch * self.case.size)) if seconds else "",
                _cell(fastest, self.results[fastest]) if fastest else "",
                self.speedup_text,
                ", ".join(f"{g} {'met' if met else 'MISSED'}" for g, met in self.goals.items()),
                ", ".join(others),
            ]
        )

    def record(self) -> dict[str, Any]:
        return {
            "case": asdict(self.case),
            "title": self.title,
            "results": {name: asdict(result) for name, result in self.results.items()},
            "fastest_peer": self.fastest,
            "speedups": self.speedups,
            "copies": self.copies,
            "bandwidth_share": self.bandwidth_share,
            "goals": self.goals,
        }


def heading(setup: dict[str, Any]) -> str:
    def text(value: Any) -> str:
        if isinstance(value, dict):
            return ", ".join(f"{name} {detail}" for name, detail in value.items()) or "none"
        return str(value)

    lines = [f"- {name.replace('_', ' ')}: {text(value)}" for name, value in setup.items()]
    rule = _line(["-" * max(width, 3) for width in _COLUMNS.values()])
    return "\n".join([*lines, "", _line(list(_COLUMNS)), rule])


def summary(rows: list[Row]) -> str:
    results = [(row, name, result) for row in rows for name, result in row.results.items()]
    checks = [r.agrees for _, name, r in results if name in PEERS and r.agrees is not None]
    goals = [met for row in rows for met in row.goals.values()]
    lines = [
        "",
        f"{sum(checks)} of {len(checks)} peers' results agree with pcdet3d's. "
        f"{sum(goals)} of {len(goals)} goals are met.",
        "`>`: stopped at that time, unchecked. `left out`: brute force, too slow at this size.",
        *(f"- {name} failed on {row.title}: {r.error}" for row, name, r in results if r.error),
        *(f"- no peer finished {row.title}" for row in rows if row.speedups and not row.compared),
    ]
    return "\n".join(lines)


def write(rows: list[Row], setup: dict[str, Any], folder: Path, name: str) -> None:
    """Write `name`.md, .json and .png."""
    table = [heading(setup), *(row.line() for row in rows), summary(rows), ""]
    (folder / f"{name}.md").write_text("\n".join(table), encoding="utf-8")
    records = {**setup, "rows": [row.record() for row in rows]}
    (folder / f"{name}.json").write_text(json.dumps(records, indent=1), encoding="utf-8")
    _chart(rows, setup, folder / f"{name}.png")


def _chart(rows: list[Row], setup: dict[str, Any], path: Path) -> None:
    """A bar to the fastest peer of each case, and a dot for every peer."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(11, 1.9 + 0.25 * len(rows)), dpi=110, layout="constrained")
    axes = figure.subplots()
    for y, row in enumerate(rows):
        if row.fastest:
            speedup = row.speedups[row.fastest]
            axes.barh(y, speedup - 1, 0.7, left=1, color="#cfe3f3" if speedup >= 1 else "#f3cfcf")
    for color, name in enumerate(PEERS):
        dots = [(row.speedups[name], y) for y, row in enumerate(rows) if name in row.speedups]
        if dots:
            finished = [rows[y].results[name].seconds is not None for _, y in dots]
            faces = [f"C{color}" if done else "none" for done in finished]
            xs, ys = zip(*dots, strict=True)
            axes.scatter(xs, ys, s=26, facecolors=faces, edgecolors=f"C{color}")
            axes.plot([], [], "o", color=f"C{color}", label=name)
    axes.axvline(1, color="black", linewidth=1)
    axes.set(xscale="log", ylim=(len(rows) - 0.4, -0.6))
    axes.set_xlabel("Peer's time over pcdet3d's (hollow: stopped, so at least this)")
    axes.xaxis.set_major_formatter("{x:g}x")
    axes.xaxis.set_minor_formatter("")
    axes.grid(axis="x", alpha=0.4)
    axes.set_yticks(range(len(rows)), [row.title for row in rows], parse_math=False)
    axes.secondary_yaxis("right").set_ticks(range(len(rows)), [row.speedup_text for row in rows])
    machine = setup["machine"]
    hardware = machine.get("gpu") or f"{machine['cpu']}, threads: {machine['threads']}"
    figure.suptitle(f"pcdet3d beside its peers\n{hardware}; {setup['scan']}", parse_math=False)
    if any(row.speedups for row in rows):
        figure.legend(loc="outside lower center", ncols=5, frameon=False)
    figure.savefig(path)
