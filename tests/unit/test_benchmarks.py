"""No test runs a benchmark, so this at least keeps each able to start."""

import importlib
import sys

import pytest

from benchmarks.__main__ import HEADLINE, OTHERS


@pytest.mark.parametrize("name", [*HEADLINE, *OTHERS])
def test_a_benchmark_lists_its_options(name, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", [name, "--help"])

    with pytest.raises(SystemExit):
        importlib.import_module(f"benchmarks.{name}").main()

    assert capsys.readouterr().out.startswith(f"usage: {name}")
