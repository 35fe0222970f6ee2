"""How results look: tables, plots, the report and the exports."""
