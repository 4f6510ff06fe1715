"""The browser view, its routes for other programs, and Prometheus metrics."""
