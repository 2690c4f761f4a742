"""What follows from a fit: predictions, effects, checks, criteria and evidence."""
