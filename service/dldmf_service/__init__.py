"""The HTTP service and the `dldmf` command."""
