"""Recordings as files of frames, in a folder of bounded size."""
