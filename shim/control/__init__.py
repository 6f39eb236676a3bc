"""The commands that change a waiting job, with the rights of whoever runs them."""
