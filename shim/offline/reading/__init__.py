"""Files as people save them, turned into checked Kubernetes objects. `objects.read_objects` is the way in."""
