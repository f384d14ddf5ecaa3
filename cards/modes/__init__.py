"""Cards that get more than one agent.

A mode asks for a batch of turns, and when the last of them has ended, it asks for the next batch
or comes to rest. `base` is that seam, and `conducting` sees turns through for every mode. It all
happens in the transaction of a report or an action, so no step can be lost or taken twice.
"""
