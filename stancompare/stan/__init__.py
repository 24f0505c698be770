"""This package runs Stan: the toolchain, builds, the compiled density and the sampler."""
