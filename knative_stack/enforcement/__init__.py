"""Carry out a plan: what is sent, its rehearsal, each write under the referee, and reading it back."""
