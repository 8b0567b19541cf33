"""Forecasting one series or many, from windows of their past."""
