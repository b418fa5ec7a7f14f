"""Fitting a graph model on one or more workers."""
