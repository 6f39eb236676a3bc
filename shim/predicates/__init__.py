"""Where a pod may run. One rule a file: a view and a pod in, the refused nodes out."""
