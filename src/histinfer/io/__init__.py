"""JSON, patches, XML and ROOT histograms, read into a checked specification."""
