"""Where a pod would best run. One rule a file: a view and a pod in, a score for every node out."""
