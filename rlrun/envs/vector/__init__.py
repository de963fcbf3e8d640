"""Gymnasium vector envs, which step all their copies in one call.

`making` builds one. `envs` holds it for training and saves it, `stepping` follows its reset mode,
and `reading` checks its batches. For all that needs only one env, such as evaluation and export,
`single` shows a vector env of one copy as a plain env.
"""
