"""From saved work to a merge: pushing, pull requests, checks, repairs.

`flow` says when to look, `decisions` and `merging` work out the next step from how things stand,
and `steps` records it. Each outside effect is looked for before it is made, so a step can be
repeated after a crash at any point.
"""
