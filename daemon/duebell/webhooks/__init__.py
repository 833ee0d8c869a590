"""Pushing a queue's events to a URL. A webhook is a consumer like any other. See docs/webhooks.md."""
