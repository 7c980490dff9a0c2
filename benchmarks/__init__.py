"""Speed and memory of every feature. `make bench` runs them all and writes docs/performance.md."""
