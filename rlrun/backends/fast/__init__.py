"""The compiled CPU backend, for small MLPs. Nothing here imports torch.

`lowering` turns a graph of ops, and its gradients, into a `tape`: a table of calls to the
instructions in `elementwise`, `rowwise` and `tiles`. These are compiled once, and serve every
algorithm and every shape. `collector` replays a policy's tape inside a compiled env's loop.
"""
