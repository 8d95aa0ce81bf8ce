"""Speed, measured beside a peer in one run. Each module in `__main__.NAMES` has a `rows()`."""
