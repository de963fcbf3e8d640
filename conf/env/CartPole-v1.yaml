# Any Gymnasium id works without a file. Write one to name an env with its kwargs and wrappers.
id: CartPole-v1
