"""Compilation, the thread pool, memory limits, progress and cancellation."""
