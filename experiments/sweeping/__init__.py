"""The inputs, jobs and meter of the timing sweep."""
