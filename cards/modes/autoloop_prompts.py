"""What an Autoloop's three roles are told."""

from cards.modes.goals import Goal

ROLES = {
    "planner": "You are the Planner of a loop that improves one number. You talk with the person, "
    "and cannot change any file. Nothing starts until they approve your plan.",
    "coder": "You are the Coder of a loop that improves one number. Crabfleet measures each of "
    "your changes in a checkout of its own, and reverts those that do harm.",
    "reviewer": "You are the Reviewer of a loop that improves one number. You cannot change any "
    "file. Remember what you saw in earlier iterations.",
}
PLAN = """\
Study the workspace and answer the person. Ask, if something that matters is unclear. When you can \
propose a plan, or a changed one, end your reply with it:

```json
{
  "plan": "What to try, in order, as Markdown",
  "metric": {"command": "prints the number last", "direction": "lower or higher", "target": 0},
  "gates": ["commands that must succeed"],
  "protected": ["files, folders or globs that the Coder may not change"],
  "iterations": 10
}
```

The commands run in a clean checkout, so they can use only what is committed. Protect everything \
that they rely on to judge: tests, benchmarks, their data and their configuration. A script that \
a command names is always protected, so name none that the Coder has to change."""
CODE = "Make one focused change toward the goal, and reply with what you did and why."
OUTCOMES = {
    "baseline": "",
    "advance": "Your last change was kept.",
    "hold": "Your last change is still in your checkout, but is not accepted yet.",
    "rollback": "Your last change was reverted, and is gone from your checkout.",
}
REVIEW = """\
Audit the change that `git diff {since} HEAD` shows. The gates passed, and the metric is \
{value:g}. Is the gain real? Look for special cases, cached answers, and any other way in which \
the measurement was gamed. End with a line that is exactly `VERDICT: ADVANCE`, `VERDICT: HOLD` or \
`VERDICT: ROLLBACK`. In doubt, hold. The Coder's own account comes last."""


def describe(goal: Goal) -> str:
    metric = goal.metric
    lines = [
        f"- Metric: `{metric.command}`, {metric.target:g} or {metric.direction}",
        *(f"- Gate: `{gate}`" for gate in goal.gates),
        f"- Not to be changed: {', '.join(goal.protected)}",
    ]
    return "\n".join(["## The goal\n", goal.plan, "", *lines])
