"""The way in. A callback goes through `writer`, `receive`, `judging` and `events`, in that order."""
