"""Telling people of incidents, through Alertmanager or a webhook."""
