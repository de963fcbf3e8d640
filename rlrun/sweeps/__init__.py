"""Sweeps, on Hydra's launchers and sweepers.

`rlrun -m` writes the jobs into a sweep directory and watches it. A process of its own runs the
launcher, whose task for each job only supervises a further process that trains. So neither
Ctrl-C nor a job's death reaches a launcher, which would take the other jobs down with it.
"""
