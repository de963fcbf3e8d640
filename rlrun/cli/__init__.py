"""The command line: a function for each verb, which `main` finds."""
