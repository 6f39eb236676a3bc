"""The data of the dashboard's views. It belongs to the page, and changes with it."""
