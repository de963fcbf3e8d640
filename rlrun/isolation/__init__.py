"""Keeps the user's code and rlrun apart, although they share a process.

`sandbox` gives each piece of user code its own global generators and working directory, and turns
its `sys.exit` into an error. `process` keeps rlrun's arguments, signal handlers and open files from
that code and from what it forks. `watchdog` ends a call that outlasts a request to stop. `targets`
finds and builds the code that a config names.
"""
