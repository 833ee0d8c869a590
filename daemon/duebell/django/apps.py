"""How Django finds the app."""

from django.apps import AppConfig


class DuebellConfig(AppConfig):
    name = "duebell.django"
    label = "duebell"
    verbose_name = "Duebell"
