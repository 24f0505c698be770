"""Everything that is done for one model. It runs in a worker process, the only place where a build is loaded."""
