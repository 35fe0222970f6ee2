"""The experiments that a hypothesis could have produced, as toys or as an exact sum."""
