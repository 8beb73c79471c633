"""Queries, on their way from text to a switch: parse, check and compile, link, install."""
