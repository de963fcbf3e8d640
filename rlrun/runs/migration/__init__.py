"""Upgrades what an earlier release stored, as it is read. Nothing else knows the old formats.

Format 1 is that of rlrun 0.1 and 0.2, whose layouts differ under that one number.
"""

FORMAT = 2
"""Of checkpoints, run.json and sweep.json."""
