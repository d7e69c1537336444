"""Readers for the public data sets, which users download themselves."""
