"""Runs nvcc's output on the host. See CONTRIBUTING.md."""
