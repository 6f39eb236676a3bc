"""`make test-vm`: the image and the chart on a real node in a virtual machine. See docs/operations.md."""
