"""The single writer, and the streams that follow its commits."""
