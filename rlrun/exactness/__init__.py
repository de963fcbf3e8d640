"""The evidence behind `exact: true`, for state that lies in the user's own objects.

`inventory` takes checksums of all that an object can reach, and `kinds` tells it what each value
is. `keeper` saves an inventory with a checkpoint, puts plain data back on resume, and says what
still differs or could not be seen.
"""
