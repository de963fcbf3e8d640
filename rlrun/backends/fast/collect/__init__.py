"""Acting and filling the buffer by tape, around Python envs or in one compiled loop."""
