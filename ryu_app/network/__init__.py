"""Queries on many switches: where events enter, and results that span the switches."""
