"""Figures held against their targets. `python -m benchmarks` ends with a table of them all."""

import operator
import statistics

COMPARISONS = {"under": operator.lt, "at most": operator.le, "at least": operator.ge}
HEADING = "| Work | Figure | Target | |\n|---|---|---|---|"
verdicts = []


def judge(work, value, comparison, bound, unit, detail=""):
    verdict = "met" if COMPARISONS[comparison](value, bound) else "**missed**"
    figure = f"{rounded(value)}{unit}{detail}"
    verdicts.append(f"| {work} | {figure} | {comparison} {bound:g}{unit} | {verdict} |")
    print(verdicts[-1], flush=True)


def judge_ratio(work, ours, theirs, comparison, bound, peer):
    detail = f" ({rounded(ours)} against {rounded(theirs)})"
    judge(work, ours / theirs, comparison, bound, f" times {peer}", detail)


def rounded(value):
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def percentile(values, rank):
    return statistics.quantiles(values, n=100, method="inclusive")[rank - 1]
