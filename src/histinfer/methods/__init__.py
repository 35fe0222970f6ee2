"""Statistics, ensembles, formulae, rules, posteriors and the look-elsewhere effect."""
