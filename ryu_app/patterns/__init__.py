"""Pattern sets: from the files that users bring to the image that the switch compiles."""
