"""The interfaces of envs. The folders make, check and step them."""
