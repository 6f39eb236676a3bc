"""The API client, against a scripted server on loopback."""
