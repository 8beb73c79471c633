"""What each switch should hold, and the work of keeping it so."""
