"""What each operator makes of its resource. `registry.py` lists them."""
