"""Checking and completing rows before a fit."""
