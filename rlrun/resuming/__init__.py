"""Brings back the state in the user's own objects, and is the evidence behind `exact: true`.

`inventory` takes checksums of all that an object can reach. `keeper` saves one, puts plain data
back, and says what still differs. `restorable` applies that to envs, and `guard` to other code.
"""
