"""Collectors and directories, which are looked at again and again."""
