"""Talking to the API server: credentials, the client, informers and the Lease."""
