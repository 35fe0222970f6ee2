"""A specification or a `pyhf.Model`, compiled to flat read-only arrays with names."""
