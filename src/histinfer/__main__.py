"""`python -m histinfer`."""

from histinfer.cli import main

main()
