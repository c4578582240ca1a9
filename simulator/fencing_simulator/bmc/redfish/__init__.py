"""Redfish. `server` speaks HTTP, `service` checks a request and finds its handler, and the rest are the resources."""
