"""The cache, paths, and the outside programs that are installed from conda-forge."""
