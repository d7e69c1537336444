"""Replaying recorded sessions, and measuring the prompts that they make."""
