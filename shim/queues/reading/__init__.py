"""From the text of a queues.yaml to its values, with every fault and warning on the way. `loading.py` is the door."""
