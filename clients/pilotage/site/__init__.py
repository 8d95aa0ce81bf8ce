"""A site: the process on a login node that starts and watches pilots."""
