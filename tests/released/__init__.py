"""The public API of the last release. `make release-baseline` renews it."""
