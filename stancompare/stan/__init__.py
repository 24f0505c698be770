"""Everything that touches Stan: the toolchain, builds, sampling, and reading and rewriting programs."""
