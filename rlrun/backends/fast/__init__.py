"""The compiled CPU backend, for small networks. Nothing here imports torch.

`lowering` turns a graph of ops, and its gradients, into a `tape`: a table of calls to the
instructions in `elementwise`, `rowwise` and `tiles`. These are compiled once, and serve every
algorithm and every shape. `convolutions` lowers a CNN to products, and `team` shares large
products among threads.

`step_tapes` acts and fills the buffer around each step of the envs. `python_collector` replays
them around Python envs. `collector` does so inside one compiled loop, whose envs `compiled_envs`
holds, and whose functions `env_functions` compiles from the user's code.
"""
