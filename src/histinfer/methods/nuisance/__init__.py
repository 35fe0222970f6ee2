"""The nuisance parameters as random variables: their densities, and how to draw from and integrate them."""
