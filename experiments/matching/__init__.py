"""What the payload-matching experiments share."""
