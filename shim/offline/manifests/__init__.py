"""What `kubectl apply` would lead to: the pods that controllers would create, as the API server would store them."""
