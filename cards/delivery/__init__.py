"""From saved work to a merge: pushing, pull requests, checks, repairs.

`decisions` works out the next step from how things stand, and `flow` records it. Each outside
effect is looked for before it is made, so a step can be repeated after a crash at any point.
"""
