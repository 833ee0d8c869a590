"""How Django finds the app."""

from django.apps import AppConfig
from django.conf import settings
from django.utils.module_loading import autodiscover_modules


class DuebellConfig(AppConfig):
    name = "duebell.django"
    label = "duebell"
    verbose_name = "Duebell"

    def ready(self) -> None:
        """Every process learns the tasks: a result names its task, and a test runs the recurring ones."""
        if getattr(settings, "TASKS", None):
            from duebell.django.backend import backends

            if backends():
                autodiscover_modules("tasks")
