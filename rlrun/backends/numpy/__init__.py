"""The linear bandits' reference learner, which needs neither torch nor a compiler."""
