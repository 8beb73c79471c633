"""Benchmarks of EVS, and their report."""
