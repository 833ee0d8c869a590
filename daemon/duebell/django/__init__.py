"""Duebell as a Django app. Add "duebell.django" to INSTALLED_APPS."""
