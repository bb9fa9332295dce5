"""Speed and memory, measured beside other libraries. See README.md."""
